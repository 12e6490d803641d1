"""A grid over several settings: which of them matter, and which depend on each other?"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations

import pandas as pd

from brstudy.config.labels import key_label, value_label
from brstudy.evaluation.statistics import ALPHA, effect_p_value, holm
from brstudy.reports.findings.wording import by_seed, number, spread, verdict_cell
from brstudy.reports.results import CELL, StudyResults
from brstudy.reports.tables import Table
from brstudy.support.words import listed


def axis_labels(study: StudyResults, runs: pd.DataFrame) -> pd.DataFrame:
    """For the runs of one grid: a row per setting, and a column per key that varies."""
    trials = runs.groupby("setting", sort=False)["trial"].first()
    rows = [
        {key: value_label(value, 10) for key, value in study.trials[trial].params.items()}
        for trial in trials
    ]
    labels = pd.DataFrame(rows, trials.index)
    return labels.loc[:, labels.nunique() > 1]


@lru_cache(maxsize=1)
def tests_table(study: StudyResults) -> Table | None:
    metric, rows = study.objective.name, []
    if len(study.varied_axes) < 2:
        return None
    for cell, runs in study.final.groupby(CELL, sort=False):
        labels = axis_labels(study, runs)
        scores = by_seed(runs, "setting", metric).reindex(columns=labels.index).dropna().T
        for name, effect in _effects(scores, labels):
            means = effect.mean(axis=1)
            rows.append([*cell, name, means.max() - means.min(), effect_p_value(effect.T)])
    data = pd.DataFrame(rows, columns=[*CELL, "setting", "size", "p_value"])
    data["p_value"] = holm(data["p_value"])
    shown = spread(
        data,
        study.row_keys,
        "setting",
        lambda row: f"{number(row.size, metric)}: {verdict_cell(row.p_value)}",
    )
    caption = (
        "Whether each setting matters beyond seed noise, on average over the others. A cell gives "
        f"the range of the mean {study.objective.title} over its values, and a repeated-measures "
        "ANOVA, Holm-corrected across the table. A × B tests whether the effect of one depends on "
        "the other."
    )
    return Table("setting_tests", caption, data, shown)


def tests_findings(study: StudyResults) -> list[str]:
    table, lines = tests_table(study), []
    if table is None:
        return []
    data = table.data.dropna(subset="p_value")
    places = data["dataset"] + (" " + data["model"] if len(study.models) > 1 else "")
    for name, rows in data.groupby("setting", sort=False):
        is_pair = name not in map(key_label, study.axes)
        if where := listed(places[rows.index[rows["p_value"] < ALPHA]]):
            lines.append(f"{name} {'interact' if is_pair else 'matters'} on {where}.")
        elif not is_pair:
            lines.append(f"{name} has no clear effect on average over the other settings.")
    return lines


def _effects(scores: pd.DataFrame, labels: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """`scores` has a row per setting and a column per seed, and each effect a row per value."""
    for key in labels:
        yield key_label(key), scores.groupby(labels[key]).mean()
    for first, second in combinations(labels, 2):
        means = scores.groupby([labels[first], labels[second]]).mean()
        own = [means.groupby(level=level).transform("mean") for level in (0, 1)]
        yield f"{key_label(first)} × {key_label(second)}", means - own[0] - own[1] + means.mean()
