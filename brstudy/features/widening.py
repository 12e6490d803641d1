"""Widens a saved model's intervals for rows that lie further ahead than those of its study.

A row's horizon is the time from the latest row whose label is known. The study measures how much
wider each horizon's intervals must be. Once the labels of such rows come, the intervals' own model
learns their larger errors, and the widening recedes by as much.
"""

import math
from typing import NamedTuple

import numpy as np

from brstudy.features.label_limits import HIGH, LOW
from brstudy.kernels.jit import compiled
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Schema, State

STEP, N_FACTORS = math.sqrt(2), 48  # factor k is for the usual horizon times STEP to the k
MEMORY = 32.0  # labels of each entity, about as long as the intervals remember their errors
PATIENCE = 1000  # labels in a row that lie before the latest, whose time was then mistyped
USUAL, LONGEST = range(2)  # the horizons of the study's rows, and the longest that was measured
LATEST, N_EARLIER, LEARNT = range(3)


@compiled
class Widening(NamedTuple):
    memory: float
    horizons: Array  # USUAL and LONGEST
    factors: Array
    running: Array  # the latest label's time, the earlier ones since, and their mean factor

    def widen_intervals(
        self,
        steps: Steps,
        times: tuple[Array, Array],
        predictions: Array,
        limits: Array,
        memos: Array,
        ends: Array,
    ) -> None:
        """Widen the `ends`, also in their memos, whose last place keeps the row's factor.

        `times` are those of the rows, and those in the labels' slots.
        """
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            if row != NONE:
                memo = memos[steps.ask_slots[row]]
                memo[-1] = self.factor_at(times[0][row] - self.running[LATEST])
                factor, centre = memo[-1] / self.running[LEARNT], predictions[row]
                if factor > 1:
                    low = centre - factor * (centre - ends[row, LOW])
                    high = centre + factor * (ends[row, HIGH] - centre)
                    memo[LOW] = ends[row, LOW] = max(low, min(limits[row, LOW], centre))
                    memo[HIGH] = ends[row, HIGH] = min(high, max(limits[row, HIGH], centre))
            if label != NONE:
                slot = steps.tell_slots[label]
                self.follow_label(times[1][slot], memos[slot, -1])

    def factor_at(self, horizon: float) -> float:
        if not horizon > self.horizons[USUAL]:  # also for a row without a time
            return 1.0
        place = min(math.log(horizon / self.horizons[USUAL]) / math.log(STEP), N_FACTORS - 1.0)
        below = min(int(place), N_FACTORS - 2)
        rise = self.factors[below + 1] - self.factors[below]
        return self.factors[below] + (place - below) * rise

    def follow_label(self, time: float, factor: float) -> None:
        running = self.running
        running[LEARNT] += (factor - running[LEARNT]) / self.memory
        if time < running[LATEST] and running[N_EARLIER] < PATIENCE:
            running[N_EARLIER] += 1
        elif not math.isnan(time):
            running[LATEST] = time
            running[N_EARLIER] = 0

    def state(self) -> State:
        return {"horizons": self.horizons, "factors": self.factors, "running": self.running}


def new_widening(schema: Schema) -> Widening:
    """Return one that only follows the labels' times, until it is given its factors."""
    memory = MEMORY * max(schema.n_entities, 1)
    return Widening(memory, np.full(2, np.inf), np.ones(N_FACTORS), np.array([np.nan, 0.0, 1.0]))
