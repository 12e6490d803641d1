"""`dataset.served`: the exports of a service, whose rows follow those of the user's file.

The file alone says what each column is. The exports are then read as the service read them, so
neither the file's way of writing numbers and dates nor its other columns get in the way.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from brstudy.errors import UserError
from brstudy.schema import GAP_CODE, NO_LABEL, Array
from brstudy.streams.files.entities import entity_numbers
from brstudy.streams.files.fitted import cells_for, read_fitted
from brstudy.streams.files.formats import read_table
from brstudy.streams.files.header import FileLayout
from brstudy.streams.files.notes import time_span
from brstudy.streams.files.repeats import NO_TWIN, find_repeats
from brstudy.streams.files.samples import Samples
from brstudy.streams.files.seasons import supported_seasons
from brstudy.streams.files.sources import data_files, matching_paths
from brstudy.tabular.cells import Cells
from brstudy.tabular.clock import Clock, TimeColumn
from brstudy.tabular.columns import CategoryColumn, NumberColumn, QuantityColumn, TargetColumn
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.fitting import MAX_INDICATORS
from brstudy.tabular.raw import RawTable, row_number
from brstudy.tabular.terms import Terms
from brstudy.tabular.values import text_of

SERVICE_COLUMNS = ("id", "asked_at", "told_at")  # an export's first; a name may have a prefix
_N_LATEST = 1_000  # rows, whose latest time is the present
_N_FOLLOWING = (101, 1_001)  # rows, whose median time a row may lead
_N_SETTLING = 7  # rows, whose median is a count's present
_USUAL_LEADS, _STRAY_FACTOR = 0.9, 5  # a stray row leads by this factor of that quantile


def label_times_among(times: Array, asked_at: Array, told_at: Array) -> Array:
    """Put the moments at which labels were told on the rows' own clock, whose `times` these are.

    A label came at the latest time of the rows that had just been asked, so it serves no row that
    it did not serve in the service, except a stray one. One that never came has an infinite time.
    """
    believed = pd.Series(times).mask(_are_stray(times))
    present = believed.rolling(_N_LATEST, min_periods=1).max().to_numpy()
    n_asked = np.searchsorted(asked_at, np.nan_to_num(told_at))
    found = np.fmax(present[np.maximum(n_asked - 1, 0)], times)
    return np.where(np.isnan(told_at) | np.isnan(found), np.inf, found)


def _are_stray(times: Array) -> Array:
    """Mark the rows that lie unusually far ahead of those asked next, as with a mistyped year."""
    backwards = pd.Series(times[::-1])
    medians = [backwards.rolling(n, min_periods=1).quantile(0.5, "lower") for n in _N_FOLLOWING]
    leads = (backwards - np.fmin(*medians))[::-1]
    return np.asarray(leads > _STRAY_FACTOR * max(leads.quantile(_USUAL_LEADS), 0.0))


def counted_on(counts: Array, is_original: Array | bool = True) -> Array:
    """Let a count go on where it starts again, as a week's number does with each year.

    A few stray rows start nothing, and neither do copies of earlier rows.
    """
    known = pd.Series(np.where(is_original, counts, np.nan)).dropna()
    usual = known.rolling(_N_SETTLING, min_periods=1, center=True).quantile(0.5, "lower")
    starts_again = usual < (usual.shift() + known.min()) / 2
    before, after = np.fmax(known, usual).shift(), np.fmin(known, usual)
    jumps = np.zeros(len(counts))
    jumps[known.index[starts_again]] = (before + 1 - after)[starts_again]
    return np.asarray(counts + np.cumsum(jumps))


def with_served(
    samples: Samples, paths: list[str], repeats: str | None
) -> tuple[Samples, list[str]]:
    """Return the file's samples followed by those of the exports, and the notes on that."""
    n_own = len(samples.labels)
    has_label_times = samples.label_times is not None
    samples = _on_a_timeline(samples)
    for path in paths:
        try:
            samples = _followed_by(samples, _export_table(path, samples.encoder))
        except UserError as error:
            raise UserError(f"dataset.served={path}: {error}") from None
    assert samples.times is not None and samples.label_times is not None
    is_served = np.arange(len(samples.labels)) >= n_own
    n_told = np.count_nonzero(samples.is_labelled & is_served)
    span = time_span(samples, slice(n_own, None))
    notes = [f"served afterwards: {is_served.sum():,} rows{span}, {n_told:,} with a label"]
    if not has_label_times:
        delays = (samples.label_times - samples.times)[is_served]
        if not np.isfinite(delays).any():
            raise UserError("dataset.served holds no label, so the labels' delay is not known.")
        delay = np.quantile(delays[np.isfinite(delays)], 0.5, method="lower")
        # A label that waits for the end of its group has had a part of that delay already.
        own = slice(n_own)
        samples.label_times[own] = np.fmax(samples.label_times[own], samples.times[own] + delay)
        notes.append("the file's own labels are taken to come as late as the served ones typically")

    present = np.fmax.accumulate(np.nan_to_num(samples.times, nan=-np.inf))
    order = np.argsort(np.where(np.isnan(samples.times), present, samples.times), kind="stable")
    samples = _taken(samples, order)
    twins = _twins(samples)
    is_replayed = _are_replayed(samples, twins, is_served[order])
    if repeats is None and is_replayed.any():
        samples = _taken(samples, np.flatnonzero(~is_replayed))
        notes.append(f"served rows that the file has too, dropped: {is_replayed.sum():,}")
        twins = _twins(samples)
    if repeats == "drop" and (twins != NO_TWIN).any():
        samples = _taken(samples, np.flatnonzero(twins == NO_TWIN))
        notes.append(f"served copies of earlier rows, dropped: {np.sum(twins != NO_TWIN):,}")
    elif repeats is None and (twins != NO_TWIN).any():
        samples = replace(samples, twins=twins)
        notes.append(f"copies of earlier rows, with the served: {np.sum(twins != NO_TWIN):,}")
    return _with_its_own_shape(samples), notes


def _on_a_timeline(samples: Samples) -> Samples:
    """Give the samples times and label times. Without a clock, both count the rows."""
    times, label_times = samples.times, samples.label_times
    n_rows = len(samples.labels)
    if samples.encoder.clock is None:
        groups = np.arange(n_rows) if times is None else times
        times = np.arange(n_rows, dtype=float)
        label_times = np.searchsorted(groups, groups, side="right") - 1.0
    assert times is not None
    label_times = np.nan_to_num(times, nan=-np.inf) if label_times is None else label_times
    return replace(samples, times=times, label_times=label_times, ids=np.full(n_rows, None))


def _export_table(path: str, encoder: Encoder) -> RawTable:
    as_written = [column.name for column in (*encoder.categories, *encoder.texts, encoder.target)]
    layout = FileLayout(separator=",", header=True, decimal=".", as_written=[0, *as_written])
    with data_files(matching_paths(path), None) as sources:
        table = read_table(sources, layout)
    names = table.names[: len(SERVICE_COLUMNS)]
    if tuple(name.rpartition("service_")[2] for name in names) != SERVICE_COLUMNS:
        raise UserError("It is no export of a service, which begins with id, asked_at and told_at.")
    if len(table) == 0:
        raise UserError("It has no rows.")
    return replace(table, place=row_number)


def _followed_by(own: Samples, table: RawTable) -> Samples:
    encoder = own.encoder
    categories = [
        _with_new_names(column, cells_for(column, table)) for column in encoder.categories
    ]
    target, labels = _labels(encoder.target, table)
    encoder = replace(encoder, categories=categories, target=target)
    served = read_fitted(table, encoder, ".")
    assert own.times is not None and own.label_times is not None and own.ids is not None
    times = len(own.labels) + np.arange(len(table)) if served.times is None else served.times
    ids, *moments = (Cells(table.names[at], table.columns[at]) for at in range(3))
    asked_at, told_at = (TimeColumn(cells.name).parse_all(cells)[0] for cells in moments)
    if not (np.diff(asked_at) >= 0).all():
        raise UserError("Its rows are no longer in the order in which they were asked.")
    joined = replace(
        own,
        encoder=encoder,
        numbers=[*map(np.append, own.numbers, served.numbers)],
        codes=[*map(np.append, own.codes, served.codes)],
        terms=[*map(Terms.followed_by, own.terms, served.terms)],
        times=np.append(own.times, times),
        labels=np.append(own.labels, labels),
        ids=np.append(own.ids, np.array([str(each) for each in ids.distinct], object)[ids.codes]),
    )
    if encoder.clock and encoder.clock.is_count:
        times, clock = _counts_after_the_file(joined, encoder.clock, len(own.labels))
        joined = replace(joined, encoder=replace(encoder, clock=clock))
    # Sorted by its time, a stray row would follow all others and end the stream years ahead.
    times = np.where(_are_stray(times), np.nan, times)
    label_times = np.append(own.label_times, label_times_among(times, asked_at, told_at))
    return replace(joined, times=np.append(own.times, times), label_times=label_times)


def _counts_after_the_file(joined: Samples, clock: Clock, n_own: int) -> tuple[Array, Clock]:
    """Return the served rows' counts, which go on from the file's unless they replay its rows.

    The clock comes with its cycle, if the count is now seen to start again.
    """
    assert joined.times is not None
    written = joined.times
    if clock.cycle:
        written = (written - 1) % clock.cycle + 1
    as_written = replace(joined, times=written)
    twins = _twins(as_written)
    is_replayed = _are_replayed(as_written, twins, np.arange(len(written)) >= n_own)
    counts = counted_on(written, ~is_replayed & joined.is_labelled if is_replayed.any() else True)
    added = np.nan_to_num(counts - written)
    if added.any() and not clock.cycle:
        clock = replace(clock, cycle=math.ceil(added[added > 0][0]))
    counts += np.nan_to_num(joined.times[n_own - 1] - counts[n_own - 1])
    return np.where(is_replayed, joined.times[twins], counts)[n_own:], clock


def _with_new_names(column: CategoryColumn, cells: Cells) -> CategoryColumn:
    """Give the new categories indicators too, unless the column would have too many."""
    if column.wide:
        return column
    new: dict[int, str] = {}
    for value in cells.distinct:
        code = column.read(value)
        if code != GAP_CODE and code > column.n_indicators:
            new.setdefault(code, text_of(value))
    if column.n_indicators + len(new) > MAX_INDICATORS:
        return column
    names = [*column.vocabulary.names, *new.values()]
    return replace(column, vocabulary=replace(column.vocabulary, names=names))


def _labels(column: Any, table: RawTable) -> tuple[TargetColumn | QuantityColumn, Array]:
    """Return the target with any new classes, and the labels. An export writes a decimal point."""
    cells = cells_for(column, table)
    with table.locating(cells):
        if isinstance(column, QuantityColumn):
            return column, NumberColumn(column.name).read_all(cells)
        exported = replace(column, decimal=".")
        for value in cells.distinct:
            if exported.read(value) is None:
                exported = exported.with_class(value)
        return replace(exported, decimal=column.decimal), exported.read_all(cells)


def _taken(samples: Samples, rows: Array) -> Samples:
    assert samples.times is not None and samples.label_times is not None and samples.ids is not None
    return replace(
        samples,
        numbers=[cells[rows] for cells in samples.numbers],
        codes=[cells[rows] for cells in samples.codes],
        terms=[each.take(rows) for each in samples.terms],
        times=samples.times[rows],
        labels=samples.labels[rows],
        label_times=samples.label_times[rows],
        ids=samples.ids[rows],
        twins=None,
    )


def _twins(samples: Samples) -> Array:
    """Find the copies, as where the service was sent rows that the file has too."""
    times = samples.times if samples.encoder.clock else None
    labels = np.where(samples.is_labelled, pd.factorize(samples.labels)[0], NO_LABEL)
    columns = [*samples.numbers, *samples.codes, *(each.sums() for each in samples.terms)]
    if times is not None and not samples.numbers and samples.encoder.schema.is_quantity:
        columns, times = [times, labels, *columns], None
    return np.where(labels == NO_LABEL, NO_TWIN, find_repeats(columns, times, labels).twins)


def _are_replayed(samples: Samples, twins: Array, is_served: Array) -> Array:
    """Mark the served rows that copy one of the file's, with its time."""
    assert samples.times is not None
    copies_own = (twins != NO_TWIN) & is_served & ~is_served[twins]
    return np.asarray(copies_own & (samples.times == samples.times[twins]))


def _with_its_own_shape(samples: Samples) -> Samples:
    """Count the entities and find the seasons anew, since the stream is now longer."""
    encoder = samples.encoder
    entities = None
    if encoder.entity:
        pairs = zip(encoder.categories, samples.codes, strict=True)
        entities = entity_numbers([codes for each, codes in pairs if each.name in encoder.entity])
        encoder = replace(encoder, n_entities=int(entities.max()) + 1)
    if samples.times is not None and encoder.schema.has_clock:
        seasons = supported_seasons(samples.times, entities, encoder.schema.is_quantity)
        encoder = replace(encoder, seasons=seasons)
    return replace(samples, encoder=encoder, entities=entities)
