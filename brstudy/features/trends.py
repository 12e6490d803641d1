"""Corrects a series' seasonal forecasts for its trend, where some labels never came.

Such a forecast is a phase's earlier labels, moved by how far the series' last label was from the
earlier ones of its own phase. That takes both to reach equally far back. After a gap they do not,
and the trend over the difference is missing or counts twice.

A row with a mistyped date must not pass for such a gap. It shows once the times run backwards.
"""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import faded, fill
from brstudy.schema import Array, State

MEMORY = 256.0  # labels, of the trend
PRIOR_PERIODS = 4.0  # the trend starts as if the series had been level for so long
MOST_PERIODS = 2.0  # it is carried no further ahead, since over a long pause its noise would grow
LONGEST_RISE = 16.0  # periods; a rise over a longer time weighs no more in the trend
STRAY_PERIODS = 2.0  # where the labels' times run back further, one of them is taken to be wrong
LATEST, MEAN = range(2)  # of a phase's labels
# A record holds how old the LATEST and the MEAN were at the series' last label, and then these: the
# running mean of the latter age, and the faded sums of the rises and of the times that they took.
USUAL_AGE, RISES, DURATIONS, RECORD_SIZE = range(2, 6)


@compiled
class SeasonalTrends(NamedTuple):
    """A `series` and a `phase` are their slots in the history's tables."""

    periods: Array  # per season
    times: Array  # (phases, LATEST and MEAN); NaN if an earlier release began the phase
    records: Array  # (series, seasons, RECORD_SIZE)

    def correct(self, series: int, season: int, phase: int, time: float, forecasts: Array) -> None:
        """Correct three forecasts, which rest on the ages LATEST, MEAN and USUAL_AGE in turn."""
        record, times = self.records[series, season], self.times[phase]
        if record[DURATIONS] <= 0 or math.isnan(times[LATEST]) or time < times[LATEST]:
            return
        period = self.periods[season]
        slope = record[RISES] / (record[DURATIONS] + PRIOR_PERIODS * period)
        for k in range(len(forecasts)):
            age = time - times[min(k, MEAN)]
            forecasts[k] += slope * min(age - record[k], MOST_PERIODS * period)

    def believed_time(
        self, series: int, season: int, phase: int, time: float, last_time: float
    ) -> float:
        """Return the time that a label counts for, and undo what a label from the future has left.

        `last_time` is that of the series' previous label.
        """
        record, times = self.records[series, season], self.times[phase]
        margin = STRAY_PERIODS * self.periods[season]
        if times[LATEST] > max(time, last_time) + margin:  # its ages are taken to be as usual
            times[LATEST] = max(time, last_time) - record[LATEST]
            times[MEAN] = max(time, last_time) - record[MEAN]
        if time < times[LATEST] - margin:  # this label lies in the far past
            return max(last_time, times[LATEST])
        if time < last_time - margin and not math.isnan(times[MEAN]):
            record[USUAL_AGE] = time - times[MEAN]
        return time

    def compare(
        self, series: int, season: int, phase: int, time: float, rise: float, memory: float
    ) -> None:
        """Note a label's `rise` over the latest of its phase. `memory` is that of `USUAL_AGE`."""
        record = self.records[series, season]
        if math.isnan(self.times[phase, LATEST]):
            return
        record[LATEST] = time - self.times[phase, LATEST]
        record[MEAN] = time - self.times[phase, MEAN]
        record[USUAL_AGE] += (record[MEAN] - record[USUAL_AGE]) / memory
        longest = LONGEST_RISE * self.periods[season]
        share = longest / max(record[LATEST], longest)
        record[RISES] = faded(record[RISES], MEMORY) + share * rise
        record[DURATIONS] = faded(record[DURATIONS], MEMORY) + share * record[LATEST]

    def add_time(self, phase: int, time: float, weight: float) -> None:
        """Note the time of a label, with which its phase's labels have come to this weight."""
        times = self.times[phase]
        if weight <= 1:
            fill(times, time)
        elif not math.isnan(times[LATEST]):
            times[LATEST] = time
            times[MEAN] += (time - times[MEAN]) / weight

    def forget(self, series: int) -> None:
        for season in range(len(self.periods)):
            fill(self.records[series, season], 0.0)

    def state(self) -> State:
        return {"times": self.times, "records": self.records}


def new_seasonal_trends(periods: Array, n_series: int, n_phases: int) -> SeasonalTrends:
    records = np.zeros((n_series, len(periods), RECORD_SIZE))
    return SeasonalTrends(periods, np.full((n_phases, 2), np.nan), records)
