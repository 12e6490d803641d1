"""One run: a learner on a stream with a seed, reduced to what is stored."""

import csv
import io
from dataclasses import dataclass
from typing import Any

from brstudy.evaluation.curves import Curves, trace_curves
from brstudy.evaluation.drifts import Response
from brstudy.evaluation.evidence import Evidence
from brstudy.evaluation.metrics import LEARNER, PartScores, measure
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.protocol import Protocol, RunConfig
from brstudy.evaluation.trace import trace_file
from brstudy.features.pipeline import Pipeline
from brstudy.streams.base import Stream


@dataclass
class Evaluation:
    metrics: dict[str, float]
    curves: Curves
    scores: dict[str, PartScores]  # the learner's and each baseline's
    files: dict[str, bytes]


def evaluate(
    config: RunConfig, stream: Stream, seed: int, learn_all: bool = False
) -> tuple[Evaluation, Pipeline]:
    protocol = Protocol(**config["trainer"])
    pipeline = Pipeline.from_config(config["model"], config["features"], stream.schema, seed)
    evidence = Evidence(
        run_prequential(pipeline, stream, seed, protocol, learn_all), stream, protocol
    )
    trace = evidence.trace
    events = [(event.sample, event.label, event.value) for event in trace.events]
    files = {
        "trace.parquet": trace_file(trace, protocol.keep_probabilities),
        "events.csv": _csv_file(events, ("sample", "kind", "value")),
    }
    if evidence.responses is not None:
        files["drift_responses.csv"] = _csv_file(evidence.responses, Response._fields)
    scores = {LEARNER: evidence.scores, **evidence.yardstick.baselines}
    return Evaluation(
        measure(evidence), trace_curves(trace, protocol.window), scores, files
    ), pipeline


def _csv_file(rows: list[Any], columns: tuple[str, ...]) -> bytes:
    csv.writer(file := io.StringIO()).writerows([columns, *rows])
    return file.getvalue().encode()
