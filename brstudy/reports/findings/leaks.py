"""The warning that comes before all findings if a column leaks the label."""

from brstudy.reports.results import StudyResults
from brstudy.streams.base import Leak
from brstudy.support.command_line import setting

MOST_NAMED = 5


def leak_warnings(study: StudyResults) -> list[str]:
    lines = []
    for name, dataset in study.datasets.items():
        if not (found := dataset.leaks[:MOST_NAMED]):
            continue
        config = next(t.config for t in study.trials if t.dataset == name and t.config)
        dropped = [*(config["dataset"].get("drop") or []), *(each.column for each in found)]
        where = f" on {name}" if len(study.datasets) > 1 else ""
        lines.append(
            f"Check first{where}: one column nearly decides the label "
            f"({'; '.join(map(_describe, found))}). If it is not known when the prediction is due, "
            f"these scores are false: rerun with {setting('dataset.drop', dropped)}."
        )
    return lines


def _describe(found: Leak) -> str:
    name = f"'{found.column}', by {found.through}," if found.through else f"'{found.column}'"
    if found.r2 is not None:
        return f"{name} gives an R² of {found.r2:.4f}"
    text = f"{name} alone gives {found.accuracy:.1%}"
    return text if found.auc is None else f"{text} accuracy and an AUC of {found.auc:.2f}"
