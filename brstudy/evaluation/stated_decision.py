"""Turns the trainer's `costs` or `flag_share` into the decision on one stream, and checks it."""

import math
from typing import TYPE_CHECKING

import numpy as np

from brstudy.decision import Decision, FlagShare
from brstudy.errors import UserError
from brstudy.evaluation import stated_costs
from brstudy.streams.base import Stream
from brstudy.support import durations
from brstudy.support.command_line import setting
from brstudy.support.words import some
from brstudy.tabular.columns import TargetColumn

if TYPE_CHECKING:
    from brstudy.evaluation.trainer import TrainerSettings

MONTH = 30 * 86_400  # seconds
FEWEST_PERIODS = 12  # in a stream, by default
# With few flags in a period, their timing would count for more than the rows' probabilities.
USUAL_FLAGS, FEWEST_FLAGS = 20, 5
MOST_POSITIVE = 0.6  # of the samples, unless the user has named that class
LONGEST_PERIOD = 1_000_000  # rows


def decision_on(stream: Stream, trainer: "TrainerSettings") -> Decision:
    """Return the decision on a stream that has passed `check_decision`, or on its start."""
    column = stream.encoder().target
    if trainer.flag_share:
        return FlagShare(trainer.flag_share, stream.positive_class, _period(stream, trainer))
    assert trainer.costs
    if isinstance(column, TargetColumn):
        return stated_costs.class_costs(trainer.costs, column, stream.positive_class)
    return stated_costs.error_costs(trainer.costs, trainer.coverage)


def check_decision(stream: Stream, trainer: "TrainerSettings") -> None:
    """Refuse settings that do not suit a whole stream."""
    if trainer.costs and trainer.flag_share:
        raise UserError("Give trainer.costs or trainer.flag_share, not both.")
    if trainer.flag_period is not None and not trainer.flag_share:
        raise UserError("trainer.flag_period needs trainer.flag_share.")
    if trainer.flag_share:
        _check_share(stream, trainer)
    elif trainer.costs is not None:
        stated_costs.require_numbers(trainer.costs)
        column = stream.encoder().target
        if not isinstance(column, TargetColumn):
            stated_costs.error_costs(trainer.costs, trainer.coverage)
            return
        stated_costs.require_whole_costs(trainer.costs, column)
        costs = stated_costs.class_costs(trainer.costs, column, stream.positive_class)
        stated_costs.require_a_choice(costs, column)


def require_evident_positive(stream: Stream, trainer: "TrainerSettings") -> None:
    """Refuse to flag a table's commonest class, where the user has not named it the positive one.

    Of two numbers the greater is positive by default, but 1 may well be the fraud and 2 the rest.
    """
    column = stream.encoder().target
    if not (stream.is_users_table and isinstance(column, TargetColumn)):
        return
    if not (trainer.flag_share or stated_costs.is_about_flags(trainer.costs or {}, column)):
        return
    positive = stream.positive_class
    n_positive = sum(np.count_nonzero(batch.labels == positive) for batch in stream.batches(0))
    share = n_positive / stream.n_samples
    if share > MOST_POSITIVE:
        own, other = (column.classes[c] for c in (positive, 1 - positive))
        choices = " or ".join(setting("dataset.positive", label) for label in (other, own))
        raise UserError(
            f"The flags would go to the class '{own}', which has {share:.0%} of the samples. Say "
            f"which class you want to find: {choices}."
        )


def _check_share(stream: Stream, trainer: "TrainerSettings") -> None:
    assert trainer.flag_share
    column = stream.encoder().target
    if not isinstance(column, TargetColumn):
        raise UserError(
            "trainer.flag_share is for two classes, but the target is a quantity. Cut it in two "
            "with dataset.bands, or state trainer.costs."
        )
    if len(column.classes) > 2:
        raise UserError(
            f"trainer.flag_share is for two classes, but there are {some(column.classes)}. Merge "
            "them into two, or state trainer.costs."
        )
    if trainer.flag_period is None:
        return
    n_rows = _stated_rows(stream, trainer.flag_period)
    if trainer.flag_share * n_rows < FEWEST_FLAGS:
        raise UserError(
            f"trainer.flag_period={trainer.flag_period} holds {n_rows:,.0f} rows, of which fewer "
            f"than {FEWEST_FLAGS} would be flagged. Give a longer period."
        )


def _period(stream: Stream, trainer: "TrainerSettings") -> int:
    """Return the rows over which the share is to hold: by default, those of a month."""
    assert trainer.flag_share
    if trainer.flag_period is None:
        n_rows = stream.n_samples / FEWEST_PERIODS
        if pace := _rows_per_second(stream):
            n_rows = min(n_rows, MONTH * pace)
        fewest = USUAL_FLAGS / min(trainer.flag_share, 0.5)
    else:
        n_rows = _stated_rows(stream, trainer.flag_period)
        fewest = FEWEST_FLAGS / trainer.flag_share
    return math.ceil(min(max(n_rows, fewest), LONGEST_PERIOD))


def _stated_rows(stream: Stream, period: int | str) -> float:
    if isinstance(period, int):
        return period
    seconds = durations.seconds_in(period)
    if seconds is None:
        raise UserError(
            f"trainer.flag_period={period} is neither a number of rows nor a duration such as "
            f"{durations.EXAMPLES}."
        )
    if not stream.schema.has_clock:
        raise UserError(
            f"trainer.flag_period={period} needs rows with dates or times: name their column in "
            "dataset.time, or give the period as a number of rows."
        )
    return seconds * _rows_per_second(stream)


def _rows_per_second(stream: Stream) -> float:
    """Return the pace of the middle samples, which no stray date upsets, or 0 without a clock."""
    timeline = stream.timeline()
    if not (timeline and stream.schema.has_clock):
        return 0.0
    times = timeline.times[np.isfinite(timeline.times)]
    margin = len(times) // 20
    span = times[-1 - margin] - times[margin] if len(times) else 0.0
    return float((len(times) - 2 * margin) / span) if span > 0 else 0.0
