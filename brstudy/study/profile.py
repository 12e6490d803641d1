"""A stream's columns over time, so that a report can say what moved at a drift."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from brstudy.schema import Array, Rows
from brstudy.streams.base import Stream
from brstudy.study.calendar_columns import calendar_columns
from brstudy.study.trials import Trial
from brstudy.tracking.base import Experiment

MAX_WINDOWS = 1000
SHORTEST_WINDOW = 5
MAX_COLUMNS = 60  # the profile keeps those that move most, unless they only follow the calendar


@dataclass
class Profile:
    """A stream cut into windows. Each list of numbers has one entry per window."""

    ends: list[int]
    times: list[float] | None  # of each window's last sample, if the rows have dates
    means: dict[str, list[float]]  # per number, and per indicator of a category or a gap
    deviations: dict[str, float]  # over the whole stream
    indicators: list[str]  # those of `means` that are shares


def write_profile(experiment: Experiment, trial: Trial) -> None:
    name = _file_name(trial.stream_key)
    if experiment.read(name) is None:
        kept = trial.point.trainer.kept_in_trace(trial.stream)
        experiment.write_json(name, asdict(_profile(trial.stream, trial.seeds[0], kept)))


def read_profile(experiment: Experiment, stream_key: str) -> Profile | None:
    document = experiment.read_json(_file_name(stream_key))
    return document and Profile(**{key: document[key] for key in Profile.__annotations__})


def _file_name(stream_key: str) -> str:
    return f"profile-{stream_key}.json"


def _profile(stream: Stream, seed: int, kept: Array) -> Profile:
    """Make the profile of the samples that a trace keeps, so that both count them alike."""
    n_samples = int(np.count_nonzero(kept))
    size = max(SHORTEST_WINDOW, math.ceil(n_samples / MAX_WINDOWS))
    ends = np.minimum(np.arange(size, n_samples + size, size), n_samples)
    encoder = stream.encoder()
    timeline = stream.timeline()
    times = None
    if timeline and stream.schema.has_clock:
        times = timeline.times[np.flatnonzero(kept)[ends - 1]]
    numbers = [column.name for column in encoder.numbers]
    indicators = [
        f"{column.name} = {name}"
        for column in encoder.categories
        for name in column.vocabulary.names[: column.n_indicators]
    ]
    names = [*numbers, *indicators, *(f"{name} = blank" for name in numbers)]
    means, deviations = _window_means(stream, seed, kept, size, len(numbers))

    widths = [1] * len(numbers) + [column.n_indicators for column in encoder.categories]
    is_calendar = calendar_columns(encoder, _rows_at(stream, seed, kept, ends - 1), times)
    movement = means.std(axis=0) / np.where(deviations > 0, deviations, np.inf)
    # Entities come and go all the time, so they explain no drift either.
    is_entity = [
        column.name in encoder.entity for column in [*encoder.numbers, *encoder.categories]
    ]
    movement[np.flatnonzero(np.repeat(np.logical_or(is_calendar, is_entity), widths))] = 0
    most_moving = np.argsort(-movement, kind="stable")[:MAX_COLUMNS]
    shown = [j for j in most_moving if movement[j] > 0]
    return Profile(
        ends=ends.tolist(),
        times=None if times is None else times.tolist(),
        means={names[j]: [float(f"{mean:.6g}") for mean in means[:, j]] for j in shown},
        deviations={names[j]: float(deviations[j]) for j in shown},
        indicators=[names[j] for j in shown if j >= len(numbers)],
    )


def _kept_rows(stream: Stream, seed: int, kept: Array) -> Iterator[tuple[int, Rows]]:
    """Yield blocks of the kept samples' rows, each after the number of those before it."""
    n_samples = n_kept = 0
    for batch in stream.batches(seed):
        labelled = np.flatnonzero(stream.schema.target.is_known(batch.labels))
        is_kept = kept[n_samples : n_samples + len(labelled)]
        own = labelled[: len(is_kept)][is_kept]
        yield n_kept, batch.rows.take(own)
        n_samples += len(labelled)
        n_kept += len(own)
        if n_samples >= len(kept):
            break


def _rows_at(stream: Stream, seed: int, kept: Array, positions: Array) -> Rows:
    parts = []
    for start, rows in _kept_rows(stream, seed, kept):
        own = positions[(positions >= start) & (positions < start + len(rows.times))]
        parts.append(rows.take(own - start))
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def _window_means(
    stream: Stream, seed: int, kept: Array, size: int, n_numbers: int
) -> tuple[Array, Array]:
    """Return the means by window, and the overall deviations, of the features and of their gaps.

    Only the first `n_numbers` features have gaps. An empty window takes the overall mean.
    """
    n_windows = math.ceil(np.count_nonzero(kept) / size)
    sums, squares, counts = np.zeros((3, n_windows, stream.schema.n_features + n_numbers))
    for start, rows in _kept_rows(stream, seed, kept):
        X = np.hstack([rows.features, np.isnan(rows.features[:, :n_numbers])])
        windows = np.arange(start, start + len(X)) // size
        is_known = np.abs(X) < 1e150
        X = np.where(is_known, X, 0)
        firsts = np.flatnonzero(np.diff(windows, prepend=-1))
        for totals, values in ((sums, X), (squares, X**2), (counts, is_known.astype(float))):
            totals[windows[firsts]] += np.add.reduceat(values, firsts)
    n_known = np.maximum(counts.sum(axis=0), 1)
    overall = sums.sum(axis=0) / n_known
    deviations = np.sqrt(np.maximum(squares.sum(axis=0) / n_known - overall**2, 0))
    return np.where(counts > 0, sums / np.maximum(counts, 1), overall), deviations
