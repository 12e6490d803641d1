"""The blocks of features that tell of the earlier rows and labels of a row's own entity."""

import math
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.history import without_spike
from brstudy.features.keyed_means import KeyedMeans, new_keyed_means
from brstudy.features.keyed_slots import (
    NO_KEY,
    WAYS,
    KeyedSlots,
    joint_key,
    new_keyed_slots,
    slots_for,
)
from brstudy.features.settings import FeatureSettings, memory_of
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import copy, fill
from brstudy.kernels.scaler import Scaler
from brstudy.schema import GAP_CODE, Array, Rows, Schema, State

MAX_NUMBERS = 2**24  # in each block's table
ALL_ENTITIES = 1  # it stands where an entity's key would
SHORT_SPAN = 6.0  # rows of an entity; the long one is a setting
BEFORE, AFTER = range(2)  # an entity's record without the rows of its latest time, and with them
# A record holds these two, and then each number's previous value, its short mean and its long mean.
TIME, N_TIMES, NUMBERS = range(3)


@helper
def entity_key(codes: Array, columns: Array) -> int:
    """Return the key of a row's entity, or `NO_KEY` if it has none or a column has a gap."""
    key = NO_KEY
    for column in columns:
        if codes[column] == GAP_CODE:
            return NO_KEY
        key = joint_key(key, codes[column])
    return key


@helper
def series_key(codes: Array, columns: Array) -> int:
    """Return the key of a row's entity or, in a stream that has none, one key for all rows."""
    return entity_key(codes, columns) if len(columns) else ALL_ENTITIES


def series_slots(schema: Schema) -> int:
    return slots_for(schema.n_entities) if schema.entity else WAYS


@compiled
class EntityChanges(NamedTuple):
    """How each number differs from the entity's previous value and from its two running means.

    The entity's age in rows and the time since its previous row come first. An entity's rows of
    one time do not see each other. They count as one row, halfway between their extremes, which
    unlike a sum do not depend on their order.
    """

    width: int
    columns: Array  # the entity's, among the codes
    has_clock: bool
    simultaneous: bool
    long_memory: float
    slots: KeyedSlots
    records: Array  # (slots, BEFORE and AFTER, a record)
    extremes: Array  # (slots, 2, numbers): the lowest and highest values of the latest time
    progress: Array  # the latest time, and how many times there have been

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        x, time = rows.features[row], rows.times[row]
        slot, is_known = self.slots.find_slot(entity_key(rows.codes[row], self.columns))
        fill(out, math.nan)
        out[0] = 0.0
        if not is_known:
            return
        record = self.records[slot, BEFORE if self.is_latest_time(slot, time) else AFTER]
        out[0] = math.log1p(record[N_TIMES])
        if self.has_clock and time >= record[TIME]:
            out[1] = math.log1p(time - record[TIME])
        n = self.extremes.shape[2]
        for kind in range(3):
            for j in range(n):
                out[2 + kind * n + j] = x[j] - record[NUMBERS + kind * n + j]

    def is_latest_time(self, slot: int, time: float) -> bool:
        return self.simultaneous and time == self.records[slot, AFTER, TIME]

    def observe_row(self, rows: Rows, row: int, scaler: Scaler) -> None:
        x, time = rows.features[row], rows.times[row]
        key = entity_key(rows.codes[row], self.columns)
        if key == NO_KEY:
            return
        if not (self.simultaneous and time == self.progress[0]):
            self.progress[0] = time
            self.progress[1] += 1
        slot, is_known = self.slots.claim_slot(key, int(self.progress[1]))
        before, after = self.records[slot, BEFORE], self.records[slot, AFTER]
        lowest, highest = self.extremes[slot, 0], self.extremes[slot, 1]
        if not is_known:
            fill(after, math.nan)
            after[N_TIMES] = 0
        if not self.is_latest_time(slot, time):
            copy(before, after, len(after))
            fill(lowest, math.inf)
            fill(highest, -math.inf)
            after[TIME] = time
            after[N_TIMES] += 1

        n = len(lowest)
        for j in range(n):
            if not math.isfinite(x[j]):
                continue
            lowest[j] = min(lowest[j], x[j])
            highest[j] = max(highest[j], x[j])
            previous, short, long = NUMBERS + j, NUMBERS + n + j, NUMBERS + 2 * n + j
            after[previous] = lowest[j] / 2 + highest[j] / 2
            value = without_spike(after[previous], scaler, j)
            after[short] = _moved(before[short], value, min(after[N_TIMES], _SHORT_MEMORY))
            after[long] = _moved(before[long], value, min(after[N_TIMES], self.long_memory))

    def state(self) -> State:
        own = {"records": self.records, "extremes": self.extremes, "progress": self.progress}
        return self.slots.state() | own


_SHORT_MEMORY = memory_of(SHORT_SPAN)


@helper
def _moved(mean: float, value: float, memory: float) -> float:
    return value if math.isnan(mean) else mean + (value - mean) / memory


@compiled
class EntityLabels(NamedTuple):
    """The entity's mean label over each span, and last how many labels those rest on."""

    width: int
    n_forecasts: int
    columns: Array
    means: KeyedMeans

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        weight = self.means.write_means(entity_key(rows.codes[row], self.columns), out)
        out[-1] = math.log1p(weight)

    def observe_label(self, rows: Rows, row: int, vector: Array) -> None:
        self.means.count_label(vector)
        key = entity_key(rows.codes[row], self.columns)
        if key != NO_KEY:
            self.means.add_under(key, vector)

    def state(self) -> State:
        return self.means.state()


def new_entity_changes(schema: Schema, n_numbers: int, settings: FeatureSettings) -> EntityChanges:
    """Build the block for the first `n_numbers` features. It is off if there is no entity."""
    record_size = NUMBERS + 3 * n_numbers
    affordable = MAX_NUMBERS // (2 * record_size + 2 * n_numbers)
    slots = new_keyed_slots(slots_for(schema.n_entities) if schema.entity else 0, affordable)
    n_slots = len(slots.keys)
    return EntityChanges(
        width=2 + 3 * n_numbers if schema.entity else 0,
        columns=np.array(schema.entity, np.int64),
        has_clock=schema.has_clock,
        simultaneous=schema.simultaneous,
        long_memory=memory_of(settings.row_span),
        slots=slots,
        records=np.zeros((n_slots, 2, record_size)),
        extremes=np.zeros((n_slots, 2, n_numbers)),
        progress=np.array([np.nan, 0]),
    )


def new_entity_labels(schema: Schema, form: Any, settings: FeatureSettings) -> EntityLabels:
    spans = sorted(settings.entity_spans)
    n_slots = slots_for(schema.n_entities) if schema.entity else 0
    return EntityLabels(
        width=len(spans) * form.n_features + 1 if schema.entity else 0,
        n_forecasts=len(spans) if schema.entity else 0,
        columns=np.array(schema.entity, np.int64),
        means=new_keyed_means(n_slots, MAX_NUMBERS, form, spans, form.own_shrinkage),
    )
