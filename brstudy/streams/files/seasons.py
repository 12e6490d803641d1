"""Decides which of the day, the week and the year a table's pace and length support."""

import numpy as np

from brstudy.schema import Array, Season
from brstudy.streams.files.sequences import previous_rows
from brstudy.tabular.times import DAY, HOUR, MINUTE

WEEK = 7 * DAY
YEAR = 365.2425 * DAY
_PERIODS = {"day": DAY, "week": WEEK, "year": YEAR}
_FEWEST_PERIODS = {"day": 3, "week": 3, "year": 1.5}  # that a series must last
_PHASES_OF_A_YEAR = (52, 12, 4, 2)
# A phase of the day is no shorter. A share of classes needs several labels, whereas one label of a
# quantity is a forecast.
_FINEST_OF_CLASSES, _FINEST_OF_A_QUANTITY = 10 * MINUTE, MINUTE


def supported_seasons(times: Array, entities: Array | None, of_quantity: bool) -> list[Season]:
    """Return the seasons of all rows together, and then those of each entity by itself."""
    known = np.flatnonzero(~np.isnan(times))
    times = times[known]
    seasons = _seasons(np.diff(times), np.ptp(times), times[0], of_quantity, by_entity=False)
    if entities is not None:
        previous = previous_rows(entities[known])
        steps = times - times[previous]
        # The typical row's entity lasts so long.
        lengths = np.bincount(entities[known] + 1, steps)[entities[known] + 1]
        seasons += _seasons(steps, float(np.median(lengths)), times[0], of_quantity, by_entity=True)
    return seasons


def _seasons(
    steps: Array, length: float, first_time: float, of_quantity: bool, by_entity: bool
) -> list[Season]:
    steps = steps[steps > 0]
    if len(steps) == 0:
        return []
    pace = float(np.quantile(steps, 0.5, method="lower"))
    is_regular = bool(np.mean(steps == pace) > 0.5)
    finest = _FINEST_OF_A_QUANTITY if of_quantity else _FINEST_OF_CLASSES
    if of_quantity and is_regular:
        pace = max(pace, finest)
    seasons = []
    for name, period in _PERIODS.items():
        if pace > 0.51 * period or length < _FEWEST_PERIODS[name] * period:
            continue
        if name == "year":
            n_phases = next(n for n in _PHASES_OF_A_YEAR if pace <= 1.1 * YEAR / n)
            step = YEAR / n_phases
            start = first_time - step / 2  # the firsts of months then lie well within their phases
        else:
            step = _step_of_a_phase(pace, is_regular and pace >= finest, period)
            n_phases = round(period / step)
            start = 0.0
        seasons.append(Season(name, float(start), float(step), n_phases, by_entity))
    return seasons


def _step_of_a_phase(pace: float, may_be_the_pace: bool, period: float) -> float:
    """Return the length of a phase of the day or the week. It divides the day evenly."""
    if may_be_the_pace and pace <= DAY and DAY % pace == 0:
        return pace
    lengths = [hours * HOUR for hours in (1, 2, 3, 4, 6, 8, 12, 24) if hours * HOUR < period]
    return next((length for length in lengths if length >= pace), lengths[-1])
