"""The block of features that tells how a quantity's series has run, and what that forecasts.

The series is the row's entity, or all rows where there is none. The naive forecasts are among these
features, and the baselines only read them out.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.categories import category_key
from brstudy.features.entities import ALL_ENTITIES, MAX_NUMBERS, series_key, series_slots
from brstudy.features.keyed_means import KeyedMeans, new_keyed_means
from brstudy.features.keyed_slots import NO_KEY, KeyedSlots, new_keyed_slots, slots_for
from brstudy.features.label_vectors import weight_of
from brstudy.features.seasons import SeasonalLabels, new_seasonal_labels
from brstudy.features.settings import FeatureSettings, memory_of
from brstudy.features.trends import SeasonalTrends, new_seasonal_trends
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import fill
from brstudy.schema import Array, Role, Rows, Schema, State

N_LAGS, N_ENTITY_LAGS = 12, 4  # the latest labels that are features one by one
LEVEL_MEMORY = memory_of(32.0)
SPREAD_MEMORY = memory_of(64.0)
SHORT_MEMORY = memory_of(8.0)
MOST_SPREADS = 6.0  # a label counts as at most so far from its level, in what all series share
# A series' label is wild if it lies so many times further from its level than any before it. It
# then counts as lying the second number of times as far, unless the one before it was wild too.
WILD_FACTOR, COUNTED_FACTOR = 10.0, 2.0
FEWEST_TO_JUDGE = 5  # labels of the series
SHARED_SPANS = (16.0, 256.0)
SHARED_SHRINKAGE = 3.0

# A series' record holds these, then its latest labels, then five numbers for each season, and
# last the numbers of the row that had its latest label.
COUNT, TOTAL, TIME, LEVEL, SPREAD, MOVE, FURTHEST, WAS_WILD, LAGS = range(9)
# A season's five: how far the latest label was from the one before it in its phase, how far from
# its phase's mean, the running mean of that, the labels in this mean, and that phase's weight.
RISE, EXCESS, MEAN_EXCESS, N_COMPARED, WEIGHT, PER_SEASON = range(6)
# The means of two phases reach equally far back if their weights differ by less. If they do not,
# a trend sets them apart, and the excess over one says nothing of the other.
LIKE_WEIGHTS = 0.1


@compiled
class SeriesHistory(NamedTuple):
    """A series' latest labels, its level and spread, and forecasts from each season.

    A season of the series itself gives its phase's labels, as they were and as moved by what the
    series has done since. A season of all entities gives their usual departure from their levels,
    in their own spreads, so that entities of any size share one pattern. A series without a label
    starts from the mean of all.
    """

    width: int
    n_lags: int
    n_numbers: int
    has_clock: bool
    is_guarded: bool  # from wild labels
    columns: Array  # the entity's, among the codes
    groups: Array  # the categorical columns by which entities can be grouped
    seasons: SeasonalLabels  # it gives the phases' keys, and holds the means of the series' own
    is_own: Array  # per season: whether it is a series' own
    trends: SeasonalTrends
    slots: KeyedSlots
    records: Array
    overall: Array  # the number and the sum of all labels
    shared: KeyedMeans  # the departures of all entities, of each category and of each phase
    form: Any  # the labels' vector form
    means: Array  # scratch: one per span

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        slot, is_known = self.slots.find_slot(series_key(rows.codes[row], self.columns))
        record = self.records[slot]
        usual = self.overall[TOTAL] / max(self.overall[COUNT], 1)
        for lag in range(self.n_lags):
            out[lag] = record[LAGS + lag] if is_known else usual
        at = self.n_lags
        out[at] = record[TOTAL] / record[COUNT] if is_known else usual
        level = out[at + 1] = record[LEVEL] if is_known else usual
        spread = out[at + 2] = record[SPREAD] if is_known else 0.0
        out[at + 3] = record[MOVE] if is_known else 0.0
        age = rows.times[row] - record[TIME]
        out[at + 4] = math.log1p(age) if is_known and self.has_clock and age >= 0 else math.nan
        at += 5

        numbers = record[len(record) - self.n_numbers :]
        for j in range(self.n_numbers):
            out[at + j] = rows.features[row, j] - numbers[j] if is_known else math.nan
        at += self.n_numbers

        if len(self.columns):
            at += self.write_shared(ALL_ENTITIES, level, spread, out[at:])
        for column in self.groups:
            key = category_key(column, rows.codes[row, column])
            at += self.write_shared(key, level, spread, out[at:])
        for season in range(len(self.is_own)):
            key = self.seasons.phase_key(rows, row, season)
            if self.is_own[season]:
                key = key if is_known else NO_KEY
                at += self.write_own(slot, season, key, rows.times[row], out[0], out[at:])
            else:
                at += self.write_shared(key, level, spread, out[at:])
        self.seasons.write_circles(rows.times[row], out[at:])

    def write_own(
        self, slot: int, season: int, key: int, time: float, last: float, out: Array
    ) -> int:
        """Write the features of one of the series' own seasons, and return their number."""
        weight = self.seasons.means.write_means(key, self.means)
        if weight == 0:
            fill(out[:5], last)
            fill(out[5:7], 0.0)
            return 7
        moves = self.records[slot, LAGS + self.n_lags + PER_SEASON * season :]
        latest, mean = self.means[0], self.means[len(self.seasons.means.memories) - 1]
        out[0] = latest
        out[1] = mean
        out[2] = latest + moves[RISE] if moves[N_COMPARED] else last
        out[3] = mean + moves[EXCESS]
        out[4] = mean + moves[MEAN_EXCESS]
        phase, _ = self.seasons.means.slots.find_slot(key)
        is_from_the_future = self.records[slot, TIME] > time  # the last label, by a mistyped date
        if not is_from_the_future:
            self.trends.correct(slot, season, phase, time, out[2:5])
        if abs(weight - moves[WEIGHT]) >= LIKE_WEIGHTS:
            fill(out[3:5], out[2])
        out[5] = moves[EXCESS]
        out[6] = moves[MEAN_EXCESS]
        return 7

    def write_shared(self, key: int, level: float, spread: float, out: Array) -> int:
        """Write the forecasts from the departures under a key, and return their number."""
        self.shared.write_means(key, self.means)
        for span in range(len(SHARED_SPANS)):
            out[span] = level + spread * self.means[span]
        return len(SHARED_SPANS)

    def counted_label(self, rows: Rows, row: int, label: Any) -> Any:
        """Return what a label counts as. It may be wild for its entity or its time alone."""
        if not self.is_guarded:
            return label
        slot, is_known = self.slots.find_slot(series_key(rows.codes[row], self.columns))
        record = self.records[slot]
        if not is_known or record[COUNT] < FEWEST_TO_JUDGE or record[FURTHEST] == 0:
            return label
        distance = label - record[LEVEL]
        is_wild = abs(distance) > WILD_FACTOR * record[FURTHEST] and not record[WAS_WILD]
        record[WAS_WILD] = is_wild
        if is_wild:
            return record[LEVEL] + math.copysign(COUNTED_FACTOR * record[FURTHEST], distance)
        return label

    def observe_label(self, rows: Rows, row: int, vector: Array) -> None:
        label = vector[1]
        self.overall[COUNT] += 1
        self.overall[TOTAL] += label
        key = series_key(rows.codes[row], self.columns)
        if key == NO_KEY:
            return
        slot, is_known = self.slots.claim_slot(key, int(self.overall[COUNT]))
        record = self.records[slot]
        if not is_known:
            fill(record, 0.0)
            fill(record[LAGS : LAGS + self.n_lags], label)
            record[LEVEL] = label
            self.trends.forget(slot)
        self.observe_own_seasons(rows, row, vector, slot)
        if len(self.columns) and record[SPREAD] > 0:
            self.observe_departure(rows, row, (label - record[LEVEL]) / record[SPREAD])

        n_before = record[COUNT]
        if n_before:
            record[FURTHEST] = max(record[FURTHEST], abs(label - record[LEVEL]))
            _follow(record, SPREAD, abs(label - record[LEVEL]), min(n_before, SPREAD_MEMORY))
            _follow(record, MOVE, abs(label - record[LAGS]), min(n_before, SHORT_MEMORY))
        _follow(record, LEVEL, label, min(n_before + 1, LEVEL_MEMORY))
        record[COUNT] += 1
        record[TOTAL] += label
        record[TIME] = rows.times[row]
        for lag in range(self.n_lags - 1, 0, -1):
            record[LAGS + lag] = record[LAGS + lag - 1]
        record[LAGS] = label
        for j in range(self.n_numbers):
            record[len(record) - self.n_numbers + j] = rows.features[row, j]

    def observe_own_seasons(self, rows: Rows, row: int, vector: Array, slot: int) -> None:
        own = self.seasons.means
        last_time = self.records[slot, TIME]
        own.count_label(vector)
        for season in range(len(self.is_own)):
            key = self.seasons.phase_key(rows, row, season)
            if key == NO_KEY or not self.is_own[season]:
                continue
            moves = self.records[slot, LAGS + self.n_lags + PER_SEASON * season :]
            weight = own.write_means(key, self.means)
            phase, _ = own.slots.find_slot(key)
            time = rows.times[row]
            if weight > 0:
                time = self.trends.believed_time(slot, season, phase, time, last_time)
                is_like = abs(weight - moves[WEIGHT]) < LIKE_WEIGHTS
                moves[N_COMPARED] = moves[N_COMPARED] + 1 if is_like else 1
                moves[WEIGHT] = weight
                moves[RISE] = vector[1] - self.means[0]
                moves[EXCESS] = vector[1] - self.means[len(own.memories) - 1]
                memory = min(moves[N_COMPARED], SHORT_MEMORY)
                _follow(moves, MEAN_EXCESS, moves[EXCESS], memory)
                self.trends.compare(slot, season, phase, time, moves[RISE], memory)
            own.add_under(key, vector)
            self.trends.add_time(phase, time, weight_of(own.sums[phase, -1]))

    def observe_departure(self, rows: Rows, row: int, n_spreads: float) -> None:
        self.form.write_vector(min(max(n_spreads, -MOST_SPREADS), MOST_SPREADS))
        self.shared.count_label(self.form.vector)
        self.shared.add_under(ALL_ENTITIES, self.form.vector)
        for column in self.groups:
            self.shared.add_under(category_key(column, rows.codes[row, column]), self.form.vector)
        for season in range(len(self.is_own)):
            key = self.seasons.phase_key(rows, row, season)
            if key != NO_KEY and not self.is_own[season]:
                self.shared.add_under(key, self.form.vector)

    def state(self) -> State:
        return {
            "seasons": self.seasons.state(),
            "trends": self.trends.state(),
            "shared": self.shared.state(),
            "records": self.records,
            "overall": self.overall,
        } | self.slots.state()


@helper
def _follow(values: Array, at: int, value: float, memory: float) -> None:
    values[at] += (value - values[at]) / memory


def series_roles(schema: Schema, n_numbers: int) -> list[Role]:
    """Return the role of each of the block's features, in their order."""
    roles = [Role.LAST_LABEL, *[Role.FORECAST] * (_n_lags(schema) - 1), Role.RUNNING_MEAN]
    roles += [Role.LEVEL, Role.SPREAD, Role.DIFFERENCE, Role.PAST]
    roles += [Role.PAST] * n_numbers
    if schema.entity:
        roles += [Role.FORECAST] * len(SHARED_SPANS) * (1 + len(_groups(schema)))
    of_all_rows = replace(schema, entity=())
    telling = [
        each for each in of_all_rows.series_seasons if each.name in of_all_rows.naive_seasons
    ]
    for season in schema.seasons:
        forecast = Role.SEASONAL if [season] == telling[-1:] else Role.FORECAST
        if season in schema.series_seasons:
            latest = Role[f"LAST_{season.name.upper()}"]
            moved = (
                Role.MOVED_SEASONAL if season.name in schema.naive_seasons[-1:] else Role.FORECAST
            )
            roles += [latest, Role.FORECAST, moved, Role.FORECAST, forecast]
            roles += [Role.DIFFERENCE, Role.DIFFERENCE]
        else:
            roles += [Role.FORECAST, forecast]
    return roles + [Role.ROW] * 2 * len(of_all_rows.series_seasons)


def _groups(schema: Schema) -> list[int]:
    columns = range(len(schema.indicators) if schema.entity else 0)
    return [column for column in columns if (column,) != schema.entity]


def _n_lags(schema: Schema) -> int:
    return N_ENTITY_LAGS if schema.entity else N_LAGS


def new_series_history(
    schema: Schema,
    n_numbers: int,
    form: Any,
    settings: FeatureSettings,
    is_on: bool,
    is_naive: bool = False,
) -> SeriesHistory:
    """Build the block, with the changes of the first `n_numbers` features."""
    n_lags = _n_lags(schema)
    record_size = LAGS + n_lags + PER_SEASON * len(schema.seasons) + n_numbers
    slots = new_keyed_slots(series_slots(schema), MAX_NUMBERS // record_size)
    spans = sorted({1.0, max(settings.season_spans)})
    n_shared = sum(each.n_phases for each in schema.seasons if not each.by_entity)
    n_shared_slots = slots_for(n_shared) if schema.entity else 0
    own_form = form._replace(vector=form.vector.copy())
    seasons = new_seasonal_labels(schema, form, spans)
    periods = seasons.steps * seasons.n_phases
    return SeriesHistory(
        width=len(series_roles(schema, n_numbers)) if is_on else 0,
        n_lags=n_lags,
        n_numbers=n_numbers,
        has_clock=schema.has_clock,
        is_guarded=is_on and not is_naive,
        columns=np.array(schema.entity, np.int64),
        groups=np.array(_groups(schema), np.int64),
        seasons=seasons,
        is_own=np.array([each in schema.series_seasons for each in schema.seasons], bool),
        trends=new_seasonal_trends(periods, len(slots.keys), len(seasons.means.slots.keys)),
        slots=slots,
        records=np.zeros((len(slots.keys), record_size)),
        overall=np.zeros(2),
        shared=new_keyed_means(n_shared_slots, MAX_NUMBERS, form, SHARED_SPANS, SHARED_SHRINKAGE),
        form=own_form,
        means=np.zeros(2),
    )
