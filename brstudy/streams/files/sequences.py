"""What a column does from row to row: whether it rises, and whether the labels change with it."""

import numpy as np

from brstudy.schema import NO_ENTITY, NO_LABEL, Array
from brstudy.streams.files.labels import Labels
from brstudy.tabular.times import DAY, HOUR, is_repeated_hour

STEADY = 0.8  # the share of steps that go one way in a clock that starts again now and then
NOISE = 4.0  # standard errors
_MAX_CLOCK_CHANGES = 1000  # a column with more steps back is simply out of order
_FEWEST_CHANGES = 10
_FURTHER = 1.1  # a series moves at least so many times as far in two steps as in one


def rises(times: Array) -> bool:
    """Tell whether the times never fall, apart from gaps and an hour that the clocks repeated."""
    return bool(np.isnan(times).all() or (np.diff(sortable_times(times)) >= 0).all())


def filled_down(values: Array) -> Array:
    """Give each gap the value above it, and gaps at the top the first value."""
    is_known = ~np.isnan(values)
    if is_known.all():
        return values
    return values[is_known][np.maximum(np.cumsum(is_known) - 1, 0)]


def sortable_times(times: Array) -> Array:
    """Return the times by which to sort the rows.

    A gap takes the time before it, and so does an hour that the clocks repeated.
    """
    times = filled_down(times)
    steps_back = np.flatnonzero(np.diff(times) < 0)
    if not 0 < len(steps_back) <= _MAX_CLOCK_CHANGES:
        return times
    times = times.copy()
    days = times[steps_back] // DAY
    is_alone = np.count_nonzero(days[:, None] == days, axis=1) == 1  # clocks change once a day
    for row in steps_back[is_alone].tolist():
        before, after = times[row], times[row + 1]
        if before - after <= HOUR and is_repeated_hour(after):
            stop = row + 1
            while stop < len(times) and after <= times[stop] < before:
                stop += 1
            times[row + 1 : stop] = before
    return times


def steadiness(steps: Array) -> float:
    """Return the share of the steps that go the usual way: a half for noise, one for a clock.

    Steps of zero do not count. The result is zero if there are too few others to tell.
    """
    n_up, n_down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return max(n_up, n_down) / (n_up + n_down) if n_up + n_down >= _FEWEST_CHANGES else 0.0


def changes(values: Array) -> Array:
    """Tell for each row after the first whether it differs from the one before. Gaps are equal."""
    differs = values[1:] != values[:-1]
    if values.dtype.kind == "f":
        is_gap = np.isnan(values)
        differs &= ~(is_gap[1:] & is_gap[:-1])
    return differs


def previous_rows(entities: Array) -> Array:
    """Return each row's previous row of the same entity, or its own number if there is none."""
    order = np.argsort(entities, kind="stable")
    follows = ~changes(entities[order]) & (entities[order[1:]] != NO_ENTITY)
    previous = np.arange(len(entities))
    previous[order[1:][follows]] = order[:-1][follows]
    return previous


def chance_of_differing(labels: Array) -> float:
    """Return the chance that two labels that are drawn at random differ."""
    counts = np.bincount(labels[labels != NO_LABEL])
    return 1 - float(np.square(counts / counts.sum()).sum())


def groups_share_labels(group_changes: Array, labels: Labels, among: Array | None = None) -> bool:
    """Tell whether each group of rows draws its label anew, and mostly keeps it.

    That is so where twenty shops share each day's weather, but not over the hours of a day. `among`
    marks the steps from row to row that count.
    """
    if not labels_change_with(group_changes, labels, among):
        return False
    is_between, label_changes = _labelled_steps(group_changes, labels.bands, among)
    return bool(label_changes[is_between].mean() >= chance_of_differing(labels.bands) / 3)


def labels_change_with(group_changes: Array, labels: Labels, among: Array | None = None) -> bool:
    """Tell whether the label changes clearly more often between groups than within them."""
    if not _changes_between_groups(*_labelled_steps(group_changes, labels.bands, among)):
        return False
    return not (labels.is_quantity and moves_on_within(group_changes, labels.codes))


def always_change_with(group_changes: Array, labels: Array) -> bool:
    """Tell whether the label changes with more groups than drawing it anew would explain.

    That is so with a count of faults, which the label itself advances.
    """
    is_between, label_changes = _labelled_steps(group_changes, labels, None)
    n_classes = np.count_nonzero(np.bincount(labels[labels != NO_LABEL]))
    return bool(label_changes[is_between].mean() > 1 - 0.25 / n_classes)


def _labelled_steps(
    group_changes: Array, labels: Array, among: Array | None
) -> tuple[Array, Array]:
    """Return whether the group and whether the label changes, at each step between two labels."""
    is_counted = (labels[1:] != NO_LABEL) & (labels[:-1] != NO_LABEL)
    if among is not None:
        is_counted &= among
    return group_changes[is_counted], changes(labels)[is_counted]


def moves_on_within(group_changes: Array, ranks: Array) -> bool:
    """Tell whether a group's rows are a series, in which neighbours are closer than other rows.

    Such rows came one after another, even if the series jumps with each group, as at midnight.
    """
    is_step = ~group_changes & (ranks[1:] != NO_LABEL) & (ranks[:-1] != NO_LABEL)
    rows = np.flatnonzero(is_step[1:] & is_step[:-1])
    one_step, two_steps = (np.abs(ranks[rows + lag] - ranks[rows]) for lag in (1, 2))
    gains = (two_steps - one_step).astype(float)
    is_beyond_chance = gains.sum() > NOISE / 2 * np.sqrt(gains @ gains)
    return bool(is_beyond_chance and two_steps.sum() > _FURTHER * one_step.sum())


def _changes_between_groups(is_between: Array, label_changes: Array) -> bool:
    between, within = label_changes[is_between], label_changes[~is_between]
    if min(len(between), len(within)) < _FEWEST_CHANGES:
        return False
    overall = label_changes.mean()
    error = np.sqrt(overall * (1 - overall) * (1 / len(between) + 1 / len(within)))
    return bool(between.mean() - within.mean() > NOISE * error)
