"""What a run leaves behind, sample by sample, and its file."""

import io
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from brstudy.learners.base import Event, EventKind
from brstudy.schema import Array

if TYPE_CHECKING:
    import pandas as pd

# The names of a run's files.
TRACE = "trace.parquet"
EVENTS = "events.csv"
RESPONSES = "drift_responses.csv"
TRACE_FORMAT = 2  # of the trace, and of the tables stored beside it
_MOST_BYTES_IN_MEMORY = 2**22
_CHUNK_NUMBERS = 2**17  # so many are read at a time, which keeps temporaries small on long streams
INTERVAL_COLUMNS = ["low", "high"]


class Series(NamedTuple):
    """A value for each window that has one."""

    ends: list[int]
    values: list[float]


class Outputs:
    """A run's probabilities, class by class, or the ends of its intervals.

    Those of a long run are in a temporary file. Running sums could not stand in for them: an area
    under a curve needs all of a class's at once.
    """

    def __init__(self, n_outputs: int, n_samples: int, dtype: Any = np.float32) -> None:
        self.n_outputs = n_outputs
        self.n_samples = n_samples
        self.dtype = np.dtype(dtype)
        is_small = n_outputs * n_samples * self.dtype.itemsize <= _MOST_BYTES_IN_MEMORY
        self._file: io.BufferedIOBase = io.BytesIO() if is_small else tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    def of(cls, rows: Array, dtype: Any = np.float32) -> "Outputs":
        """Keep an array that has a row per sample."""
        outputs = cls(rows.shape[1], len(rows), dtype)
        outputs.write(0, rows)
        return outputs

    def write(self, start: int, rows: Array) -> None:
        """Keep a row for each sample from `start` on."""
        for output, values in enumerate(np.ascontiguousarray(rows.T, self.dtype)):
            self._seek(output, start)
            self._file.write(values.data)

    def read(self, samples: range) -> Array:
        """Return a row per output, and a column per sample."""
        table = np.empty((self.n_outputs, len(samples)), self.dtype)
        for output, values in enumerate(table):
            self.read_into(values, output, samples.start)
        return table

    def read_into(self, values: Array, output: int, start: int) -> None:
        """Fill `values`, whose items are as large as ours, with one output from this sample on."""
        self._seek(output, start)
        self._file.readinto(values.data)

    def only(self, kept: Array) -> "Outputs":
        selection = Outputs(self.n_outputs, int(np.count_nonzero(kept)), self.dtype)
        start = 0
        for chunk in chunks_of(range(len(kept)), self.n_outputs):
            rows = self.read(chunk).T[kept[chunk.start : chunk.stop]]
            selection.write(start, rows)
            start += len(rows)
        return selection

    def _seek(self, output: int, sample: int) -> None:
        self._file.seek((output * self.n_samples + sample) * self.dtype.itemsize)


def chunks_of(samples: range, n_outputs: int) -> Iterator[range]:
    """Cut the samples into parts whose outputs take little memory."""
    size = max(_CHUNK_NUMBERS // n_outputs, 256)
    return (samples[start : start + size] for start in range(0, len(samples), size))


@dataclass
class Trace:
    predictions: Array  # NaN for a blind guess that is not scored
    labels: Array
    outputs: Outputs | None  # as they were when each row was predicted
    modes: Array  # in which each sample was predicted: a position in `mode_names` from 1, or 0
    mode_names: tuple[str, ...]
    events: list[Event]  # at the sample after whose prediction they happened
    first_scored: int = 0
    n_learnt: int = 0
    samples_per_second: float = 0.0
    cpu_seconds: float = 0.0
    has_all_alarms: bool = True  # if not, the learner keeps its detector's to itself
    recorded: dict[str, Series] = field(default_factory=dict)  # the learner's diagnostics

    @property
    def n_blind(self) -> int:
        """The number of samples at the start that have no prediction."""
        return int(np.count_nonzero(np.isnan(self.predictions)))

    def samples_of(self, kind: EventKind) -> list[int]:
        return [event.sample for event in self.events if event.kind == kind]

    def only(self, kept: Array) -> "Trace":
        """Return the trace of the samples that `kept` marks."""
        if kept.all():
            return self
        # An event follows its sample, so it moves to the last one that is kept up to there.
        following = positions_among(kept, [event.sample + 1 for event in self.events])
        events = [
            event._replace(sample=max(position - 1, 0))
            for event, position in zip(self.events, following, strict=True)
        ]
        return replace(
            self,
            predictions=self.predictions[kept],
            labels=self.labels[kept],
            outputs=self.outputs and self.outputs.only(kept),
            modes=self.modes[kept],
            events=events,
            first_scored=positions_among(kept, [self.first_scored])[0],
        )


def positions_among(kept: Array | None, samples: Sequence[int]) -> list[int]:
    """Return where these samples stand in a trace that has only the `kept` ones, if not all.

    A sample that is not kept gets the position of the next that is.
    """
    if kept is None:
        return list(samples)
    places = np.minimum(np.array(samples, np.int64), len(kept))
    n_dropped = np.searchsorted(np.flatnonzero(~kept), places)
    return list((places - n_dropped).tolist())


def trace_file(trace: Trace, output_columns: Mapping[str, Array]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = {"prediction": trace.predictions, "label": trace.labels, "mode": trace.modes}
    columns |= output_columns
    arrays = []
    for values in columns.values():  # `pa.array` would import pandas into every worker
        buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
        kind = pa.from_numpy_dtype(values.dtype)
        arrays.append(pa.Array.from_buffers(kind, len(values), buffers))
    metadata = {"brstudy.format": str(TRACE_FORMAT)}
    fractions = [name for name, values in columns.items() if values.dtype.kind == "f"]
    file = io.BytesIO()
    pq.write_table(
        pa.Table.from_arrays(arrays, list(columns), metadata=metadata),
        file,
        compression="zstd",
        use_dictionary=[name for name in columns if name not in fractions],
        use_byte_stream_split=fractions,
    )
    return file.getvalue()


def trace_of(table: "pd.DataFrame") -> Trace:
    """Rebuild a trace from its file. It has outputs only if the file holds all of them."""
    columns = [
        name for name in table if name.removeprefix("p_").isdigit() or name in INTERVAL_COLUMNS
    ]
    outputs = table[columns].to_numpy()
    return Trace(
        predictions=table["prediction"].to_numpy(),
        labels=table["label"].to_numpy(),
        outputs=Outputs.of(outputs, outputs.dtype) if columns else None,
        modes=table["mode"].to_numpy(),
        mode_names=(),
        events=[],
    )
