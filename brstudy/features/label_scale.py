"""Takes the unit, the offset and wild values out of a quantity's labels.

There are two scales. The standard one has the running mean at 0 and the running deviation at 1,
as gradient steps need. The fixed one is the standard one as it stood after the first few labels.
Whatever remembers labels needs that, since old and new ones must be comparable.

A label that lies far outside the range of the earlier ones counts as that range's end, and the
range then triples. The next label is believed if it agrees. So one wild label does little harm, and
a new level counts from its second label on.
"""

import math
from typing import NamedTuple

import numpy as np

from brstudy.features.label_limits import HIGH, LOW, LabelLimits, new_label_limits
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.scaler import OPENING, Scaler, new_scaler
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Schema, State

FEWEST_VALUES = 5  # among so many, the scaler's median can tell a wild one
FIRST_REACH = 3.0  # deviations to either side, at which the range starts
MOST_RANGES = 2.0  # a label is wild if it lies more than so many lengths of the range outside it
RANGE_MEMORY = 2000.0  # changes of the label, over which the range closes in again
LARGEST_STANDARD = 10.0
# The standard scale starts to learn anew once its latest labels have been so far out for a while.
OUTGROWN, OUTGROWN_MEMORY = 5.0, 32.0
# Scaled labels are rounded to this, so that another unit's rounding errors seldom reach a learner.
RESOLUTION = 2.0**-20
ORIGIN, UNIT = range(2)


class ScaledSteps(NamedTuple):
    """The labels of some steps on each scale, and the scales as they stood at each row."""

    fixed: Array  # per label; NaN until that scale is set
    standard: Array
    is_confirmed: Array  # per label: whether it agrees with a wild one just before it
    fixed_scales: Array  # per row: ORIGIN and UNIT; the standard ones until that scale is set
    standard_scales: Array
    is_fixed: Array  # per row: whether the fixed scale was set by then
    lowest: Array  # per row: the lowest label so far that was not wild
    limits: Array  # per row: LOW and HIGH, beyond which no label seems possible


@compiled
class LabelScale(NamedTuple):
    range_memory: float
    scaler: Scaler  # of the label alone
    fixed_scale: Array  # ORIGIN and UNIT; the unit is 0 until it is set
    reach: Array  # LOW and HIGH of the range
    recent_square: Array  # the running mean of the squares of the standard labels
    previous: Array  # the latest label, as it came
    lowest: Array  # of those that were not wild
    limits: LabelLimits
    value: Array  # scratch
    scaled: Array  # scratch

    def scale_steps(self, steps: Steps, out: ScaledSteps) -> None:
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            if row != NONE:
                self.describe_scales(out, row)
            if label == NONE:
                continue
            amount = steps.labels[label]
            if self.fixed_scale[UNIT] > 0:
                self.scale_label(amount, out, label)
            else:
                self.scale_early_label(amount, out, label)
            self.limits.observe_extreme(amount, amount != self.previous[0])
            self.previous[0] = amount

    def describe_scales(self, out: ScaledSteps, row: int) -> None:
        out.standard_scales[row, ORIGIN] = self.scaler.centre[0]
        out.standard_scales[row, UNIT] = self.scaler.spread[0]
        out.is_fixed[row] = self.fixed_scale[UNIT] > 0
        scale = self.fixed_scale if out.is_fixed[row] else out.standard_scales[row]
        out.fixed_scales[row, ORIGIN] = scale[ORIGIN]
        out.fixed_scales[row, UNIT] = scale[UNIT]
        out.lowest[row] = min(self.lowest[0], self.scaler.centre[0])
        for end in (LOW, HIGH):
            out.limits[row, end] = self.limits.limit_at(end)

    def scale_label(self, label: float, out: ScaledSteps, at: int) -> None:
        reach, scaler = self.reach, self.scaler
        if label > reach[HIGH] and self.previous[0] > reach[HIGH]:
            reach[HIGH] = min(label, self.previous[0])
            out.is_confirmed[at] = True
        elif label < reach[LOW] and self.previous[0] < reach[LOW]:
            reach[LOW] = max(label, self.previous[0])
            out.is_confirmed[at] = True
        margin = MOST_RANGES * (reach[HIGH] - reach[LOW])
        reached = min(max(label, reach[LOW] - margin), reach[HIGH] + margin)
        counted = label if reached == label else min(max(label, reach[LOW]), reach[HIGH])
        fixed = (counted - self.fixed_scale[ORIGIN]) / self.fixed_scale[UNIT]
        out.fixed[at] = _rounded(fixed)
        centre = scaler.centre[0]
        standard = (counted - centre) / scaler.spread[0]
        out.standard[at] = _rounded(min(max(standard, -LARGEST_STANDARD), LARGEST_STANDARD))

        if label != self.previous[0]:
            reach[LOW] = min(reach[LOW] + (centre - reach[LOW]) / self.range_memory, reached)
            reach[HIGH] = max(reach[HIGH] + (centre - reach[HIGH]) / self.range_memory, reached)
        self.lowest[0] = min(self.lowest[0], counted)
        self.recent_square[0] += (out.standard[at] ** 2 - self.recent_square[0]) / OUTGROWN_MEMORY
        if self.recent_square[0] > OUTGROWN**2 and scaler.n_changes[0] > OPENING:
            scaler.n_values[0] = scaler.n_changes[0] = OPENING + 1
        self.value[0] = counted
        scaler.observe(self.value)

    def scale_early_label(self, label: float, out: ScaledSteps, at: int) -> None:
        """Take a label that may be wild, and set the fixed scale once that can be told.

        A second value that comes twice in a row is enough, since a label may seldom change.
        """
        scaler = self.scaler
        is_confirmed = label == scaler.previous[0] and label != scaler.opening[0, 0]
        self.value[0] = label
        scaler.observe(self.value)
        scaler.scale_row(self.value, self.scaled)
        out.standard[at] = _rounded(self.scaled[0])
        out.fixed[at] = math.nan
        if is_confirmed or scaler.n_changes[0] >= FEWEST_VALUES:
            centre, spread = scaler.centre[0], scaler.spread[0]
            self.fixed_scale[ORIGIN] = centre
            self.fixed_scale[UNIT] = spread
            self.reach[LOW] = centre - FIRST_REACH * spread
            self.reach[HIGH] = centre + FIRST_REACH * spread

    def state(self) -> State:
        return {
            "scaler": self.scaler.state(),
            "fixed_scale": self.fixed_scale,
            "reach": self.reach,
            "recent_square": self.recent_square,
            "previous": self.previous,
            "lowest": self.lowest,
            "limits": self.limits.state(),
        }


@helper
def _rounded(value: float) -> float:
    return np.rint(value / RESOLUTION) * RESOLUTION


def new_label_scale(schema: Schema) -> LabelScale:
    return LabelScale(
        # The largest entity must not be forgotten between two of its labels.
        range_memory=max(RANGE_MEMORY, 4.0 * schema.n_entities),
        scaler=new_scaler(1),
        fixed_scale=np.zeros(2),
        reach=np.zeros(2),
        recent_square=np.zeros(1),
        previous=np.full(1, np.nan),
        lowest=np.full(1, np.inf),
        limits=new_label_limits(),
        value=np.zeros(1),
        scaled=np.zeros(1),
    )


def new_scaled_steps(steps: Steps) -> ScaledSteps:
    fixed, standard = np.empty((2, len(steps.labels)))
    fixed_scales, standard_scales, limits = np.empty((3, steps.n_rows, 2))
    is_fixed = np.empty(steps.n_rows, bool)
    by_row = fixed_scales, standard_scales, is_fixed, np.empty(steps.n_rows), limits
    return ScaledSteps(fixed, standard, np.zeros(len(fixed), bool), *by_row)
