"""Marks the tables and figures that only one kind of target has."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from brstudy.evaluation.task import Task
from brstudy.reports.results import StudyResults

_Shown = TypeVar("_Shown")
_Section = Callable[[StudyResults], _Shown | None]


def only_for(task: type[Task]) -> Callable[[_Section[_Shown]], _Section[_Shown]]:
    """Give None for a study of another task, for which a page shows nothing, not even a heading."""

    def restrict(make: _Section[_Shown]) -> _Section[_Shown]:
        @wraps(make)
        def section(study: StudyResults) -> _Shown | None:
            return make(study) if isinstance(study.task, task) else None

        return section

    return restrict
