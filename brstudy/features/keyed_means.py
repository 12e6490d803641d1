"""Running means of the label vectors by key, for categories, entities and seasons alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.keyed_slots import KeyedSlots, new_keyed_slots
from brstudy.features.label_vectors import fade_and_add, sum_type, weight_of
from brstudy.features.settings import memory_of
from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import fill
from brstudy.schema import Array, State

OVERALL_MEMORY = 2048.0


@compiled
class KeyedMeans(NamedTuple):
    """Each key's mean label vector over several spans, shrunk towards the overall mean.

    So a key without labels starts from what the others have shown.
    """

    shrinkage: float
    prior_weight: float  # in labels, of an overall mean whose entries are all equal
    group_width: int  # the features of one span
    memories: Array  # per span
    slots: KeyedSlots
    sums: Array  # (slots, spans, entries of a label vector)
    overall: Array  # the sum over all labels
    n_labels: Array  # their plain count, and their faded one

    def overall_mean(self, c: int) -> float:
        prior = self.prior_weight
        return (self.overall[c] + prior / len(self.overall)) / (self.n_labels[1] + prior)

    def add_means(self, slot: int, is_known: bool, span: int, centred: bool, out: Array) -> None:
        """Add a slot's features of one span to `out`, less the overall ones if `centred`."""
        sums = self.sums[slot, span]
        weight = weight_of(sums)
        for i in range(len(out)):
            c = len(sums) - 1 - len(out) + i
            usual = self.overall_mean(c)
            mean = usual
            if is_known:
                mean = (sums[c] + self.shrinkage * usual) / (weight + self.shrinkage)
            out[i] += mean - usual if centred else mean

    def write_means(self, key: int, out: Array) -> float:
        """Write the key's features of all spans, and return its labels' weight in the last span."""
        slot, is_known = self.slots.find_slot(key)
        for span in range(len(self.memories)):
            group = out[span * self.group_width : (span + 1) * self.group_width]
            fill(group, 0.0)
            self.add_means(slot, is_known, span, False, group)
        return weight_of(self.sums[slot, -1]) if is_known else 0.0

    def count_label(self, vector: Array) -> None:
        """Add a label to the overall mean. Do this once, before adding it under its keys."""
        fade_and_add(self.overall, vector, OVERALL_MEMORY)
        self.n_labels[0] += 1
        self.n_labels[1] = self.n_labels[1] * (1 - 1 / OVERALL_MEMORY) + 1

    def add_under(self, key: int, vector: Array) -> None:
        slot, is_known = self.slots.claim_slot(key, int(self.n_labels[0]))
        for span in range(len(self.memories)):
            if not is_known:
                fill(self.sums[slot, span], 0.0)
            fade_and_add(self.sums[slot, span], vector, self.memories[span])

    def state(self) -> State:
        own = {"sums": self.sums, "overall": self.overall, "n_labels": self.n_labels}
        return self.slots.state() | own


def new_keyed_means(
    n_slots: int, most_numbers: int, form: Any, spans: Sequence[float], shrinkage: float
) -> KeyedMeans:
    """Build a table of `n_slots`, or of fewer if they would hold more than `most_numbers` sums."""
    n_entries = len(form.vector)
    slots = new_keyed_slots(n_slots, most_numbers // (len(spans) * n_entries))
    return KeyedMeans(
        shrinkage=float(shrinkage),
        prior_weight=form.prior_weight,
        group_width=form.n_features,
        memories=np.array([memory_of(span) for span in spans], np.float64),
        slots=slots,
        sums=np.zeros((len(slots.keys), len(spans), n_entries), sum_type(form)),
        overall=np.zeros(n_entries),
        n_labels=np.zeros(2),
    )
