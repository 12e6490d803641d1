"""The answer of `+study=choose`: a verdict on each dataset, and the tables behind it."""

from functools import lru_cache

from brstudy.evaluation.classification import Classification
from brstudy.evaluation.regression import Regression
from brstudy.evaluation.task import Task
from brstudy.reports.findings.answer import Answer
from brstudy.reports.findings.class_verdict import ClassVerdict
from brstudy.reports.findings.conditions import reported_samples
from brstudy.reports.findings.leaderboards import leaderboards
from brstudy.reports.findings.quantity_verdict import QuantityVerdict
from brstudy.reports.findings.standings import (
    reported_scores_table,
    standings_table,
)
from brstudy.reports.findings.verdict import Verdict
from brstudy.reports.results import StudyResults

__all__ = [
    "answers",
    "recommendation",
    "reported_samples",
    "reported_scores_table",
    "standings_table",
]

_VERDICTS: dict[type[Task], type[Verdict]] = {
    Classification: ClassVerdict,
    Regression: QuantityVerdict,
}


@lru_cache(maxsize=1)
def answers(study: StudyResults) -> list[Answer]:
    verdict = _VERDICTS[type(study.task)]
    return [verdict(study, board).answer() for board in leaderboards(study)]


def recommendation(study: StudyResults) -> list[str]:
    """Return the answers' sentences as one list, the headlines first."""
    found = answers(study)
    lines = [answer.headline for answer in found]
    for board, answer in zip(leaderboards(study), found, strict=True):
        where = f"{board.dataset}: " if len(found) > 1 else ""
        lines += [type(line)(where + line) for line in answer.findings()]
    return lines
