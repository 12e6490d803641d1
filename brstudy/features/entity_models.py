"""The block of features that tells how an entity's own labels follow its numbers.

One shop's sales may rise with the temperature while another's fall. So each entity has a linear
model, which adds to one that all entities share, and both learn by AdaGrad. They read each number
as standardised by the entity's own labelled rows, so entities of any size are alike to them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.entities import MAX_NUMBERS, entity_key
from brstudy.features.keyed_slots import NO_KEY, KeyedSlots, new_keyed_slots, slots_for
from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import faded, fill
from brstudy.kernels.scaler import LARGEST
from brstudy.schema import Array, Rows, Schema, State

SHARED_RATE, OWN_RATE = 0.1, 0.3
SQUARES_MEMORY = 1000.0  # labels; the steps shrink no further, so that the models can change
MOMENTS_MEMORY = 64.0  # of an entity's labelled rows
CLIP = 4.0  # mean deviations from the centre
WEIGHTS, SQUARES = range(2)
COUNT, CENTRE, DEVIATION = range(3)


@compiled
class EntityModels(NamedTuple):
    """The answer of the entity's model, on the scale of its link."""

    width: int
    n_forecasts: int
    columns: Array  # the entity's, among the codes
    form: Any  # the labels' vector form
    slots: KeyedSlots
    moments: Array  # (slots, COUNT, CENTRE and DEVIATION, numbers)
    own: Array  # (slots, WEIGHTS and SQUARES, inputs, entries of a label vector)
    shared: Array  # as one slot of `own`
    n_labels: Array
    inputs: Array  # scratch: the standardised numbers, and last a 1
    scores: Array  # scratch

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        slot, is_known = self.slots.find_slot(entity_key(rows.codes[row], self.columns))
        self.expect_label(rows.features[row], slot, is_known)
        first_entry = len(self.scores) - 1 - len(out)
        for i in range(len(out)):
            out[i] = self.form.link(self.scores[first_entry + i])

    def observe_label(self, rows: Rows, row: int, vector: Array) -> None:
        key = entity_key(rows.codes[row], self.columns)
        if key == NO_KEY:
            return
        self.n_labels[0] += 1
        slot, is_known = self.slots.claim_slot(key, self.n_labels[0])
        if not is_known:
            self.moments[slot] = 0.0
            self.own[slot] = 0.0
        self.expect_label(rows.features[row], slot, True)
        self.step_model(self.shared, SHARED_RATE, vector)
        self.step_model(self.own[slot], OWN_RATE, vector)
        self.update_moments(self.moments[slot], rows.features[row])

    def expect_label(self, x: Array, slot: int, is_known: bool) -> None:
        """Write the `inputs`, and into `scores` the mean label vector that the models expect."""
        fill(self.inputs, 0.0)
        self.inputs[-1] = 1.0
        moments = self.moments[slot]
        for j in range(moments.shape[1]):
            if is_known and moments[DEVIATION, j] > 0 and math.isfinite(x[j]):
                distance = (x[j] - moments[CENTRE, j]) / moments[DEVIATION, j]
                self.inputs[j] = min(max(distance, -CLIP), CLIP)
        fill(self.scores, 0.0)
        for j in range(len(self.inputs)):
            for c in range(len(self.scores)):
                own = self.own[slot, WEIGHTS, j, c] if is_known else 0.0
                self.scores[c] += self.inputs[j] * (self.shared[WEIGHTS, j, c] + own)
        self.form.invert_link(self.scores)

    def step_model(self, model: Array, rate: float, vector: Array) -> None:
        for j in range(len(self.inputs)):
            for c in range(len(vector)):
                gradient = self.inputs[j] * (self.scores[c] - vector[c])
                squares = faded(model[SQUARES, j, c], SQUARES_MEMORY) + gradient**2
                model[SQUARES, j, c] = squares
                model[WEIGHTS, j, c] -= rate * gradient / math.sqrt(len(self.inputs) + squares)

    def update_moments(self, moments: Array, x: Array) -> None:
        """Move each number's mean and mean deviation. A spike counts as a moderate outlier."""
        for j in range(moments.shape[1]):
            if not math.isfinite(x[j]):
                continue
            n = min(moments[COUNT, j] + 1, MOMENTS_MEMORY)
            moments[COUNT, j] = n
            is_settled = n > 4 and moments[DEVIATION, j] > 0
            reach = CLIP**2 * moments[DEVIATION, j] if is_settled else LARGEST
            step = min(max(x[j] - moments[CENTRE, j], -reach), reach)
            moments[CENTRE, j] += step / n
            if n > 1:
                moments[DEVIATION, j] += (abs(step) - moments[DEVIATION, j]) / (n - 1)

    def state(self) -> State:
        models = {"own": self.own, "shared": self.shared}
        return self.slots.state() | models | {"moments": self.moments, "n_labels": self.n_labels}


def new_entity_models(schema: Schema, n_numbers: int, form: Any) -> EntityModels:
    """Build the block for the first `n_numbers` features. It needs an entity and some numbers."""
    is_on = bool(schema.entity and n_numbers)
    n_numbers = n_numbers if is_on else 0
    shape = (2, n_numbers + 1, len(form.vector))
    affordable = MAX_NUMBERS // (math.prod(shape) + 3 * n_numbers)
    slots = new_keyed_slots(slots_for(schema.n_entities) if is_on else 0, affordable)
    return EntityModels(
        width=form.n_features if is_on else 0,
        n_forecasts=int(is_on),
        columns=np.array(schema.entity, np.int64),
        form=form,
        slots=slots,
        moments=np.zeros((len(slots.keys), 3, n_numbers)),
        own=np.zeros((len(slots.keys), *shape), np.float32),
        shared=np.zeros(shape, np.float32),
        n_labels=np.zeros(1, np.int64),
        inputs=np.zeros(n_numbers + 1),
        scores=np.zeros(len(form.vector)),
    )
