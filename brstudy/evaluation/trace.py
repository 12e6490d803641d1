"""What a run leaves behind, sample by sample, and its file."""

import io
import tempfile
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from brstudy.evaluation.curves import Series
from brstudy.learners.base import Event, EventKind
from brstudy.schema import Array

if TYPE_CHECKING:
    import pandas as pd

TRACE, EVENTS, RESPONSES = "trace.parquet", "events.csv", "drift_responses.csv"  # a run's files
TRACE_FORMAT = 2  # of the trace, and of the tables stored beside it
MAX_CLASSES_KEPT = 10  # with more, a file holds only the label's and the prediction's probability
_IN_MEMORY = 2**24  # probabilities; more go to a temporary file


@dataclass
class Trace:
    predictions: Array
    labels: Array
    probabilities: Array | None  # (classes, samples), as they were predicted
    modes: Array  # in which each sample was predicted: a place in `mode_names` from 1, or 0
    mode_names: tuple[str, ...]
    events: list[Event]  # at the sample after whose prediction they happened
    first_scored: int = 0
    n_learnt: int = 0
    samples_per_second: float = 0.0
    cpu_seconds: float = 0.0
    has_all_alarms: bool = True  # if not, the learner keeps its detector's to itself
    recorded: dict[str, Series] = field(default_factory=dict)  # the learner's diagnostics

    def samples_of(self, kind: EventKind) -> list[int]:
        return [event.sample for event in self.events if event.kind == kind]

    def only(self, kept: Array) -> "Trace":
        if kept.all():
            return self
        n_kept = np.cumsum(kept)
        return replace(
            self,
            predictions=self.predictions[kept],
            labels=self.labels[kept],
            probabilities=None if self.probabilities is None else self.probabilities[:, kept],
            modes=self.modes[kept],
            events=[
                each._replace(sample=max(int(n_kept[each.sample]) - 1, 0)) for each in self.events
            ],
            first_scored=int(kept[: self.first_scored].sum()),
        )


def room_for_probabilities(n_classes: int, n_samples: int) -> Array:
    shape = (n_classes, n_samples)
    if n_classes * n_samples <= _IN_MEMORY:
        return np.empty(shape, np.float32)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.float32, "w+", shape=shape))


def trace_file(trace: Trace, keep_probabilities: bool) -> bytes:
    columns = {"prediction": trace.predictions, "label": trace.labels, "mode": trace.modes}
    whole_numbers, shares = list(columns), trace.probabilities
    if shares is not None and keep_probabilities:
        if len(shares) <= MAX_CLASSES_KEPT:
            columns |= {f"p_{c}": row for c, row in enumerate(shares)}
        else:
            samples = np.arange(len(trace.labels))
            columns["p_label"] = shares[trace.labels, samples]
            columns["p_prediction"] = shares[trace.predictions, samples]
    arrays = [_arrow(values) for values in columns.values()]
    metadata = {"brstudy.format": str(TRACE_FORMAT)}
    table = pa.Table.from_arrays(arrays, list(columns), metadata=metadata)
    pq.write_table(
        table,
        file := io.BytesIO(),
        compression="zstd",
        use_dictionary=whole_numbers,
        use_byte_stream_split=[name for name in columns if name not in whole_numbers],
    )
    return file.getvalue()


def trace_of(table: "pd.DataFrame") -> Trace:
    """From a trace's file. It has probabilities only if the file holds those of every class."""
    columns = [name for name in table if name.removeprefix("p_").isdigit()]
    probabilities = np.ascontiguousarray(table[columns].to_numpy().T) if columns else None
    predictions, labels, modes = (
        table[name].to_numpy() for name in ("prediction", "label", "mode")
    )
    return Trace(predictions, labels, probabilities, modes, (), [])


def _arrow(values: Array) -> pa.Array:
    """`pa.array` would import pandas into every worker."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
