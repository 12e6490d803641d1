"""What the user is told of a file that is not in time order."""

from brstudy.errors import UserError
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.restarts import Restart
from brstudy.support.command_line import setting
from brstudy.support.words import listed


def disorder_error(problem: str, names: list[str]) -> UserError:
    example = setting("dataset.time", names[0] if len(names) == 1 else names)
    return UserError(
        f"{problem}. Sort the rows with dataset.time=COLUMN, as in {example}, or keep them as "
        "they are with dataset.order=file, which is right if that is not the rows' own time. "
        "If the file is merely sorted by a column that describes its rows, shuffle it."
    )


def entity_order_error(restart: Restart, columns: CandidateColumns) -> UserError:
    names = [columns.name(index) for index in restart.clock]
    return disorder_error(_entity_order_problem(restart, columns), names)


def unsorted_periods_error(problem: str) -> UserError:
    """Return the error for periods by which `dataset.time` could not sort the rows."""
    return UserError(
        f"{problem}. Sort the file by its periods, with the oldest first, or keep the rows as they "
        "are with dataset.order=file, which is right if those are not their time."
    )


def unsortable_error(restart: Restart, columns: CandidateColumns) -> UserError:
    return unsorted_periods_error(_entity_order_problem(restart, columns))


def _entity_order_problem(restart: Restart, columns: CandidateColumns) -> str:
    entity = listed(f"'{columns.name(index)}'" for index in restart.entity) or "file"
    names = [columns.name(index) for index in restart.clock]
    return (
        f"The rows are not in time order: they run through {listed(names)} and start again for "
        f"each {entity}, first in {columns.table.place(restart.row)}. A learner would know the "
        "future from the rows above"
    )
