"""One run: a learner on a stream with a seed, reduced to what is stored."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from brstudy.building import build
from brstudy.evaluation.curves import trace_curves
from brstudy.evaluation.drifts import Response, drift_metrics, responses
from brstudy.evaluation.metrics import trace_metrics
from brstudy.evaluation.prequential import Trace, run_prequential
from brstudy.evaluation.protocol import Protocol
from brstudy.learners.base import Event
from brstudy.learners.scaling import Scaled
from brstudy.schema import Array
from brstudy.streams.base import Stream

TRACE_FORMAT = 1  # of the trace, and of the tables stored beside it


@dataclass
class Evaluation:
    metrics: dict[str, float]
    curves: dict[str, Any]
    files: dict[str, bytes] = field(default_factory=dict)


def evaluate(
    config: Mapping[str, Any], stream: Stream, seed: int, learn_all: bool = False
) -> tuple[Evaluation, Scaled]:
    protocol = Protocol(**config["trainer"])
    schema = replace(stream.schema, label_delay=protocol.label_delay)
    learner = Scaled(build(config["model"], schema=schema, seed=seed))
    trace = run_prequential(learner, stream, seed, protocol, learn_all)
    metrics, curves = trace_metrics(trace, schema, protocol), trace_curves(trace, protocol.window)
    files = {
        "trace.parquet": _trace_file(trace),
        "events.csv": _csv_file(trace.events, Event._fields),
    }

    if stream.drift_points is not None:
        correct, alarms = trace.predictions == trace.labels, curves["drifts"]
        found = responses(correct, alarms, stream.drift_points, stream.drift_span, protocol.window)
        found = [each for each in found if each.drift >= protocol.score_from]
        metrics |= drift_metrics(found, int(metrics["n_drifts"]))
        files["drift_responses.csv"] = _csv_file(found, Response._fields)
    metrics = {name: float(value) for name, value in metrics.items()}
    return Evaluation(metrics, curves, files), learner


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
