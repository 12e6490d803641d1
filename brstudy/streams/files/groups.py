"""What the order of the labels shows about a file that has no clock."""

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import NO_LABEL, Array
from brstudy.streams.files.clocks import STEADY, Columns
from brstudy.streams.files.sequences import (
    chance_of_differing,
    changes,
    groups_share_labels,
    steadiness,
)
from brstudy.tabular.ids import FEWEST_STEPS

_N_LOOKED_AT = 500  # first rows, which rule most columns out
_STRAYS = 0.02  # of the rows may stand outside their label's block
_MOST_BLOCKS = 2  # per class, as where two sorted files were joined


def refuse_sorted_labels(labels: Array, ends: list[int], target: str) -> None:
    """A learner that repeats the last label would be right almost always, and nowhere else."""
    known = labels[labels != NO_LABEL]
    blocks, sizes = _runs(known)
    is_stray = sizes <= 2
    if sizes[is_stray].sum() <= _STRAYS * len(known):
        known = np.repeat(blocks[~is_stray], sizes[~is_stray])
        blocks, _ = _runs(known)
    n_classes = len(np.unique(blocks))
    if n_classes < 2:
        return
    is_few = len(blocks) <= max(_MOST_BLOCKS, len(ends)) * n_classes
    if is_few and chance_of_differing(known) * len(known) >= 10 * len(blocks):
        raise UserError(
            f"The file is sorted by its label: '{target}' stands in {len(blocks):,} blocks, so "
            "repeating the last label would beat every learner. Put the rows in time order, or "
            "name their time with dataset.time=COLUMN. If they really came in this order, set "
            "dataset.order=file."
        )


def grouping_column(columns: Columns) -> tuple[int, Array] | None:
    """A column whose rows belong together, as those of one day do, and each row's group.

    It is a rising count that stands still for a while, or a column with whose changes the label
    is drawn anew, and which runs on and does not go back and forth.
    """
    found = []
    for index, cells in columns.cells.items():
        values = columns.numbers.get(index)
        first_rows = cells.head(_N_LOOKED_AT).codes if values is None else values[:_N_LOOKED_AT]
        if changes(first_rows).mean() > 0.75:
            continue
        values = cells.codes if values is None else values
        is_new = changes(values)
        if is_new.mean() > 0.75:
            continue
        group_values = values[1:][is_new]
        n_distinct = len(np.unique(group_values))
        steady = steadiness(np.diff(group_values))
        if n_distinct < FEWEST_STEPS or (steady < STEADY and n_distinct < 0.9 * len(group_values)):
            continue  # it is a state that comes and goes
        counts = index in columns.whole_numbers and steady == 1
        if counts or groups_share_labels(is_new, columns.labels):
            found.append((np.count_nonzero(is_new), index, is_new))
    if not found:
        return None
    # A month's number would qualify too, but the day is what its rows share.
    _, index, is_new = max(found, key=lambda each: (each[0], -each[1]))
    return index, np.concatenate([[0.0], np.cumsum(is_new)])


def _runs(labels: Array) -> tuple[Array, Array]:
    """The label and the length of each run of equal labels."""
    firsts = np.flatnonzero(np.diff(labels, prepend=NO_LABEL))
    return labels[firsts], np.diff(firsts, append=len(labels))
