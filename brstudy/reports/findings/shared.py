"""What one setting for all datasets is worth on a dataset that played no part in choosing it."""

from functools import lru_cache

import pandas as pd

from brstudy.analysis.statistics import difference
from brstudy.config.labels import settings_label
from brstudy.reports.findings.conditions import interval_method, scored_rows
from brstudy.reports.findings.pooling import pooling
from brstudy.reports.findings.search import TOO_FEW, verdict_on
from brstudy.reports.findings.wording import (
    DIFFERENCE,
    NONE,
    better_side,
    difference_cells,
    numbers,
    with_unit,
)
from brstudy.reports.results import PAIR, StudyResults
from brstudy.reports.scores import scores_of
from brstudy.reports.tables import Table
from brstudy.study.manifest import Phase
from brstudy.support.words import counted, listed

_COLUMNS = {
    Phase.DEFAULT: "default",
    Phase.LEFT_OUT: "left out",
    Phase.SHARED: "shared",
    Phase.TUNED: "own",
}


@lru_cache(maxsize=1)
def shared_table(study: StudyResults) -> Table | None:
    metric = study.objective.name
    rows = []
    finals = study.runs[study.runs["phase"].isin(list(_COLUMNS))]
    for pair, runs in finals.groupby(PAIR, sort=False):
        scores = {
            phase: scores_of(study, runs[runs["phase"] == phase], metric) for phase in _COLUMNS
        }
        if len(scores[Phase.SHARED]) or len(scores[Phase.LEFT_OUT]):
            gain = difference(scores[Phase.LEFT_OUT], scores[Phase.DEFAULT])
            is_recorded = study.stream(runs["trial"].iloc[0]).recorded
            verdict = verdict_on(gain, study.objective.sign, is_recorded) if gain.n_seeds else NONE
            if _is_default(study, pair, Phase.LEFT_OUT):
                verdict = "the default was chosen"
            means = [own[0].mean() for own in scores.values()]
            settings = _settings(study, pair, Phase.LEFT_OUT)
            rows.append([*pair, *means, *gain.interval(), verdict, settings])
    if not rows:
        return None
    names = [title.replace(" ", "_") for title in _COLUMNS.values()]
    data = pd.DataFrame(rows, columns=[*PAIR, *names, *DIFFERENCE, "verdict", "left_out_settings"])
    shown = data[study.row_keys].copy()
    for name, title in zip(names, _COLUMNS.values(), strict=True):
        shown[title] = numbers(study, data, name, metric)
    shown["left out - default"] = difference_cells(study, data, metric)
    shown["verdict"] = data["verdict"]
    shown["settings, left out"] = data["left_out_settings"]
    caption = (
        f"Held-out {with_unit(metric)} with fresh seeds; {better_side(study.objective)}. "
        "'Left out' has the setting that ranks "
        "best on the other datasets, and so says what to expect on a new one. 'Shared' has the one "
        "that ranks best on all, and 'own' the best on this dataset alone. The difference has its "
        f"95% interval {interval_method(study, finals)}. {scored_rows(study)}"
    )
    return Table("shared", caption, data, shown, title="One setting for all datasets")


def shared_findings(study: StudyResults) -> list[str]:
    table = shared_table(study)
    if table is None:
        return []
    lines = []
    for model, rows in table.data.groupby("model", sort=False):
        settings = _settings(study, (rows["dataset"].iloc[0], model), Phase.SHARED)
        lines.append(f"The shared setting of {model}: {settings}. {_worth(study, rows)}".strip())
    return lines


def _worth(study: StudyResults, rows: pd.DataFrame) -> str:
    """Say how the shared setting compares with the default on the datasets left out.

    The median stands beside the mean, since one dataset can decide the mean.
    """
    pool = pooling(study.objective.name)
    rows = rows.dropna(subset="difference")
    if rows.empty:
        return ""
    better, worse = (rows.loc[rows["verdict"] == word, "dataset"] for word in ("better", "worse"))
    changes = pool.changes(rows["difference"], rows["default"])
    losses = f"clearly loses on {listed(worse) or 'none'}"
    if (rows["verdict"] == TOO_FEW).any():
        losses += f"; on {(rows['verdict'] == TOO_FEW).sum()}, the seeds are too few to tell"
    return (
        "With each dataset left out of the choice, the shared setting clearly beats the default "
        f"on {len(better)} of {counted(len(rows), 'dataset')}, and {losses}. The mean difference "
        f"is {pool.change_in_words(changes.mean())}, and the median "
        f"{pool.change_cell(changes.median())}."
    )


def _is_default(study: StudyResults, pair: tuple[object, ...], phase: Phase) -> bool:
    runs = {trial.phase: trial.runs for trial in study.trials if trial.pair == pair}
    return runs.get(phase) == runs[Phase.DEFAULT]


def _settings(study: StudyResults, pair: tuple[object, ...], phase: Phase) -> str:
    found = (trial for trial in study.trials if trial.pair == pair and trial.phase == phase)
    return next((settings_label(trial.params, digits=3) for trial in found), NONE)
