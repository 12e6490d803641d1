"""One run: a learner on a stream with a seed, reduced to what is stored."""

import csv
import io
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from brstudy.evaluation.curves import Curves, trace_curves
from brstudy.evaluation.drifts import Response
from brstudy.evaluation.evidence import Evidence
from brstudy.evaluation.metrics import measure
from brstudy.evaluation.prequential import Trace, run_prequential
from brstudy.evaluation.protocol import Protocol, RunConfig
from brstudy.features.scaling import Scaled
from brstudy.schema import Array
from brstudy.streams.base import Stream
from brstudy.support.building import build

TRACE_FORMAT = 1  # of the trace, and of the tables stored beside it


@dataclass
class Evaluation:
    metrics: dict[str, float]
    curves: Curves
    files: dict[str, bytes] = field(default_factory=dict)


def evaluate(
    config: RunConfig, stream: Stream, seed: int, learn_all: bool = False
) -> tuple[Evaluation, Scaled]:
    protocol = Protocol(**config["trainer"])
    schema = replace(stream.schema, label_delay=protocol.label_delay)
    learner = Scaled(build(config["model"], schema=schema, seed=seed))
    trace = run_prequential(learner, stream, seed, protocol, learn_all)
    evidence = Evidence(trace, stream, protocol)
    events = [(event.sample, event.label, event.value) for event in trace.events]
    files = {
        "trace.parquet": _trace_file(trace),
        "events.csv": _csv_file(events, ("sample", "kind", "value")),
    }
    if evidence.responses is not None:
        files["drift_responses.csv"] = _csv_file(evidence.responses, Response._fields)
    return Evaluation(measure(evidence), trace_curves(trace, protocol.window), files), learner


def _trace_file(trace: Trace) -> bytes:
    def column(values: Array) -> Any:  # `pa.array` would import pandas into every worker
        buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)

    columns = [column(values) for values in (trace.predictions, trace.labels, trace.modes)]
    metadata = {"brstudy.format": str(TRACE_FORMAT)}
    table = pa.Table.from_arrays(columns, ["prediction", "label", "mode"], metadata=metadata)
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def _csv_file(rows: list[Any], columns: tuple[str, ...]) -> bytes:
    csv.writer(file := io.StringIO()).writerows([columns, *rows])
    return file.getvalue().encode()
