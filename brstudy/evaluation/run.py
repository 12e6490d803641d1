"""One run: a learner on a stream with a seed, reduced to what is stored."""

import csv
import io
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from brstudy.evaluation.curves import Curves, metric_curve, needs_own_curve, trace_curves
from brstudy.evaluation.drifts import Response
from brstudy.evaluation.evidence import Evidence
from brstudy.evaluation.metrics import LEARNER, PartScores, measure
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.protocol import Protocol, RunConfig
from brstudy.evaluation.trace import EVENTS, RESPONSES, TRACE, trace_file
from brstudy.features.pipeline import Pipeline
from brstudy.kernels.jit import kernel
from brstudy.streams.base import Stream
from brstudy.support.seeding import seed_shared_generators


@dataclass
class Evaluation:
    metrics: dict[str, float]
    curves: Curves
    scores: dict[str, PartScores]  # the learner's and each baseline's
    files: dict[str, bytes]


def evaluate(
    config: RunConfig,
    stream: Stream,
    seed: int,
    objectives: Sequence[str] = (),
    learn_all: bool = False,
) -> tuple[Evaluation, Pipeline]:
    protocol = Protocol(**config["trainer"])
    seed_shared_generators(seed)
    _seed_numba(seed)
    pipeline = Pipeline.from_config(
        config["model"], config["features"], stream.schema, seed, stream.feature_positions()
    )
    whole_trace = run_prequential(pipeline, stream, seed, protocol, learn_all)
    evidence = Evidence(whole_trace, stream, protocol, seed)
    trace = evidence.trace
    events = [(event.sample, event.label, event.value) for event in trace.events]
    files = {
        TRACE: trace_file(trace, protocol.keep_probabilities),
        EVENTS: _csv_file(events, ("sample", "kind", "value")),
    }
    if evidence.responses is not None:
        files[RESPONSES] = _csv_file(evidence.responses, Response._fields)
    scores = {LEARNER: evidence.scores, **evidence.yardstick.baselines}
    curves = trace_curves(trace, protocol.window)
    for name in filter(needs_own_curve, objectives):
        curves.metrics[name] = metric_curve(
            trace, name, evidence.yardstick.scoring, protocol.window
        )
    return Evaluation(measure(evidence), curves, scores, files), pipeline


@kernel
def _seed_numba(seed: int) -> None:
    """Compiled code draws from generators of its own."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


def _csv_file(rows: list[Any], columns: tuple[str, ...]) -> bytes:
    csv.writer(file := io.StringIO()).writerows([columns, *rows])
    return file.getvalue().encode()
