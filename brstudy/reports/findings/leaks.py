"""The warning that comes before a dataset's findings if a column leaks the label."""

import math
from collections.abc import Sequence

import yaml

from brstudy.config.references import literal
from brstudy.reports.findings.answer import Answer
from brstudy.reports.results import StudyResults
from brstudy.streams.base import Leak
from brstudy.support.command_line import setting

MOST_NAMED = 5


def leak_warnings(study: StudyResults, answers: Sequence[Answer]) -> dict[str | None, list[str]]:
    """Return the warnings by the dataset whose answer they precede.

    Those of the datasets without an answer of their own are under None, and precede all answers.
    """
    answered = {answer.dataset for answer in answers}
    warnings: dict[str | None, list[str]] = {}
    for name, dataset in study.datasets.items():
        if found := dataset.leaks[:MOST_NAMED]:
            place = name if name in answered else None
            warnings.setdefault(place, []).append(_warning(study, name, found))
    return warnings


def _warning(study: StudyResults, name: str, found: Sequence[Leak]) -> str:
    config = next(t.config for t in study.trials if t.dataset == name and t.config)
    dropped = [*(config["dataset"].get("drop") or []), *(each.column for each in found)]
    where = ""
    remedy = f"rerun with {setting('dataset.drop', dropped)}"
    if len(study.datasets) > 1:  # on the command line, the setting would go to all of them
        where = f" on {name}"
        columns = yaml.safe_dump(
            literal(dropped), default_flow_style=True, allow_unicode=True, width=math.inf
        )
        remedy = f"put drop: {columns.strip()} in that dataset's entry in study.datasets, and rerun"
    return (
        f"Check first{where}: one column nearly decides the label "
        f"({'; '.join(map(_describe, found))}). If it is not known when the prediction is due, "
        f"these scores are false: {remedy}."
    )


def _describe(found: Leak) -> str:
    name = f"'{found.column}', by {found.through}," if found.through else f"'{found.column}'"
    if found.r2 is not None:
        return f"{name} gives an R² of {found.r2:.4f}"
    text = f"{name} alone gives {found.accuracy:.1%}"
    return text if found.auc is None else f"{text} accuracy and an AUC of {found.auc:.2f}"
