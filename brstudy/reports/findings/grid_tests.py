"""A grid over several settings: which of them matter, and which depend on each other?"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations

import pandas as pd

from brstudy.analysis.statistics import ALPHA, holm
from brstudy.config.labels import key_label, value_label
from brstudy.reports.findings.grid_gaps import (
    EffectTest,
    effect_test,
    has_too_few_seeds,
    testable_scores,
    verdict_cell,
)
from brstudy.reports.findings.wording import numbers, spread
from brstudy.reports.results import PAIR, StudyResults
from brstudy.reports.tables import Table
from brstudy.support.words import listed


def axis_labels(study: StudyResults, runs: pd.DataFrame) -> pd.DataFrame:
    """Return the labels of one grid's values: a row per setting, a column per key that varies."""
    trials = runs.groupby("setting", sort=False)["trial"].first()
    rows = [
        {key: value_label(value, 10) for key, value in study.trials[trial].params.items()}
        for trial in trials
    ]
    labels = pd.DataFrame(rows, trials.index)
    return labels.loc[:, labels.nunique() > 1]


@lru_cache(maxsize=1)
def tests_table(study: StudyResults) -> Table | None:
    if len(study.varied_axes) < 2:
        return None
    metric = study.objective.name
    rows = []
    for pair, runs in study.final.groupby(PAIR, sort=False):
        labels = axis_labels(study, runs)
        scores = testable_scores(runs, metric).T
        for name, effect in _effects(scores, labels):
            means = effect.mean(axis=1)
            is_whole = len(scores) == len(labels)
            size = means.max() - means.min()
            rows.append(
                [
                    *pair,
                    name,
                    size,
                    *effect_test(effect.T / study.size_of(metric, pair[0])),
                    is_whole,
                ]
            )
    data = pd.DataFrame(rows, columns=[*PAIR, "setting", "size", *EffectTest._fields, "is_whole"])
    data["p_value"] = holm(data["p_value"])
    tests = data[list(EffectTest._fields)].itertuples(index=False)
    data["is_open"] = pd.Series([has_too_few_seeds(*test) for test in tests], dtype=bool)
    data = data.drop(columns="is_constant")
    shown = spread(
        data.assign(text=numbers(study, data, "size", metric)),
        study.row_keys,
        "setting",
        lambda row: f"{row.text}: {verdict_cell(row.p_value, row.is_open)}",
    )
    caption = (
        "Whether each setting matters beyond seed noise, on average over the others. A cell gives "
        f"the range of the mean {study.objective.title} over its values, and a repeated-measures "
        "ANOVA, Holm-corrected across the table. A × B tests whether the effect of one depends on "
        "the other."
    )
    return Table("setting_tests", caption, data, shown, title="Setting by setting")


def tests_findings(study: StudyResults) -> list[str]:
    table = tests_table(study)
    if table is None:
        return []
    data = table.data
    grid_names = _grid_names(study, data)
    lines = []
    for name, rows in data.groupby("setting", sort=False):
        is_interaction = name not in map(key_label, study.axes)
        if where := listed(grid_names[rows.index[rows["p_value"] < ALPHA]]):
            lines.append(f"{name} {'interact' if is_interaction else 'matters'} on {where}.")
        elif not is_interaction:
            lines.append(_without_effect(str(name), rows))
    return lines


def key_verdicts(study: StudyResults) -> dict[str, dict[str, bool]]:
    """Tell whether each key passes its own test, by the name of each grid that varies it.

    A grid over a single key has no such tests.
    """
    table = tests_table(study)
    if table is None:
        return {}
    data = table.data[table.data["setting"].isin([key_label(key) for key in study.axes])]
    return {
        str(key): dict(zip(_grid_names(study, rows), rows["p_value"] < ALPHA, strict=True))
        for key, rows in data.groupby("setting", sort=False)
    }


def _grid_names(study: StudyResults, tests: pd.DataFrame) -> pd.Series:
    return tests["dataset"] + (" " + tests["model"] if len(study.models) > 1 else "")


def _without_effect(name: str, tests: pd.DataFrame) -> str:
    if tests["is_open"].any():
        return f"There are too few runs to tell whether {name} matters."
    if not tests["is_whole"].all():
        return f"Among the settings that have scores, the values of {name} do not clearly differ."
    return f"{name} has no clear effect on average over the other settings."


def _effects(scores: pd.DataFrame, labels: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and the scores of each main effect, and of each interaction of two keys.

    `scores` has a row per setting and a column per seed. Each effect has a row per value.
    """
    labels = labels.loc[labels.index.intersection(scores.index, sort=False)]
    for key in labels:
        yield key_label(key), _means(scores, labels, [key])
    for first, second in combinations(labels, 2):
        means = _means(scores, labels, [first, second])
        by_first = means.groupby(level=0).transform("mean")
        by_second = means.groupby(level=1).transform("mean")
        interaction = means - by_first - by_second + means.mean()
        yield f"{key_label(first)} × {key_label(second)}", interaction


def _means(scores: pd.DataFrame, labels: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the mean scores for each value of the keys.

    A combination of the other settings counts only if it has a score for all those values.
    """
    others = list(labels.columns.drop(keys))
    n_values = labels[keys].nunique().prod()
    sizes = labels.groupby(others)[keys[0]].transform("size") if others else len(labels)
    balanced = labels[pd.Series(sizes == n_values, labels.index)]
    return scores.loc[balanced.index].groupby([balanced[key] for key in keys]).mean()
