"""The block of features that tells what the labels were at this time of the day, week and year."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.entities import ALL_ENTITIES, MAX_NUMBERS, entity_key
from brstudy.features.keyed_means import KeyedMeans, new_keyed_means
from brstudy.features.keyed_slots import NO_KEY, joint_key, slots_for
from brstudy.kernels.jit import compiled
from brstudy.schema import Array, Rows, Schema, State


@compiled
class SeasonalLabels(NamedTuple):
    """For each season, the mean label of the rows in the same phase as this one, over each span.

    Last, each season of all entities together gives the row's place in its period, on a circle.
    """

    width: int
    n_forecasts: int
    columns: Array  # the entity's, among the codes
    starts: Array  # per season, as are the next three: the fields of its `Season`
    steps: Array
    n_phases: Array
    by_entity: Array
    means: KeyedMeans

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        per_season = len(self.means.memories) * self.means.group_width
        for season in range(len(self.steps)):
            self.means.write_means(self.phase_key(rows, row, season), out[season * per_season :])
        self.write_circles(rows.times[row], out[len(self.steps) * per_season :])

    def write_circles(self, time: float, out: Array) -> None:
        at = 0
        for season in range(len(self.steps)):
            if not self.by_entity[season]:
                period = self.steps[season] * self.n_phases[season]
                angle = 2 * math.pi * (time % period) / period
                out[at] = math.sin(angle)
                out[at + 1] = math.cos(angle)
                at += 2

    def counted_label(self, rows: Rows, row: int, label: Any) -> Any:
        return label  # no class is wild

    def observe_label(self, rows: Rows, row: int, vector: Array) -> None:
        self.means.count_label(vector)
        for season in range(len(self.steps)):
            key = self.phase_key(rows, row, season)
            if key != NO_KEY:
                self.means.add_under(key, vector)

    def phase_key(self, rows: Rows, row: int, season: int) -> int:
        """Return the key of the row's phase, or `NO_KEY` if it lacks its time or its entity."""
        time = rows.times[row]
        key = ALL_ENTITIES
        if self.by_entity[season]:
            key = entity_key(rows.codes[row], self.columns)
        if key == NO_KEY or math.isnan(time):
            return NO_KEY
        phase = (time - self.starts[season]) // self.steps[season] % self.n_phases[season]
        return joint_key(joint_key(key, season), int(phase))

    def state(self) -> State:
        return self.means.state()


def new_seasonal_labels(schema: Schema, form: Any, spans: Sequence[float]) -> SeasonalLabels:
    seasons = schema.seasons
    n_keys = sum(each.n_phases * (schema.n_entities if each.by_entity else 1) for each in seasons)
    n_shared = sum(not each.by_entity for each in seasons)
    n_slots = slots_for(n_keys) if seasons else 0
    return SeasonalLabels(
        width=len(seasons) * len(spans) * form.n_features + 2 * n_shared,
        n_forecasts=len(seasons) * len(spans),
        columns=np.array(schema.entity, np.int64),
        starts=np.array([each.start for each in seasons], np.float64),
        steps=np.array([each.step for each in seasons], np.float64),
        n_phases=np.array([each.n_phases for each in seasons], np.int64),
        by_entity=np.array([each.by_entity for each in seasons], bool),
        means=new_keyed_means(n_slots, MAX_NUMBERS, form, spans, form.own_shrinkage),
    )
