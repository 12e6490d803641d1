"""One run: a learner on a stream with a seed, reduced to what is stored."""

import csv
import io
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from brstudy.evaluation.curves import Curves, metric_curve, needs_own_curve, trace_curves
from brstudy.evaluation.drifts import Response
from brstudy.evaluation.evidence import Evidence
from brstudy.evaluation.metrics import LEARNER, PartScores, measure, measure_some
from brstudy.evaluation.prequential import Prequential
from brstudy.evaluation.rungs import COSTS, STOPPED_AT, Rung
from brstudy.evaluation.trace import EVENTS, RESPONSES, TRACE, trace_file
from brstudy.evaluation.trainer import RunConfig, TrainerSettings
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
    rungs: Sequence[Rung] = (),
    learn_all: bool = False,
) -> tuple[Evaluation, Prequential]:
    trainer = TrainerSettings(**config["trainer"])
    seed_shared_generators(seed)
    _seed_numba(seed)
    pipeline = Pipeline.from_config(
        config["model"], config["features"], stream.schema, seed, stream.feature_positions()
    )
    run, at_rungs = Prequential(pipeline, stream, seed, trainer), dict[str, float]()
    for rung in rungs:
        run.advance(rung.stop)
        if run.n_samples < rung.stop:
            break
        evidence = _evidence(run, replace(trainer, score_from=rung.start))
        values = measure_some(evidence, rung.objectives)
        at_rungs |= dict(zip(rung.keys, values, strict=True))
        if rung.stops(values):
            return _stopped(run, at_rungs), run
    run.finish(learn_all)
    evaluation = assess(run, trainer, objectives)
    evaluation.metrics |= at_rungs
    return evaluation, run


def assess(run: Prequential, trainer: TrainerSettings, objectives: Sequence[str]) -> Evaluation:
    """Of a finished run. The trainer may differ from its own in which samples are scored."""
    evidence = _evidence(run, trainer)
    scores = {LEARNER: evidence.scores, **evidence.yardstick.baselines}
    curves = trace_curves(evidence.trace, trainer.window)
    for name in filter(needs_own_curve, objectives):
        curves.metrics[name] = metric_curve(
            evidence.trace, name, evidence.yardstick.scoring, trainer.window
        )
    return Evaluation(measure(evidence), curves, scores, _files(evidence, trainer))


def _stopped(run: Prequential, at_rungs: dict[str, float]) -> Evaluation:
    """It has no scores that could be taken for those of the whole stream."""
    evidence = _evidence(run, run.trainer)
    costs = dict(zip(COSTS, measure_some(evidence, COSTS), strict=True))
    curves = trace_curves(evidence.trace, run.trainer.window)
    metrics = costs | at_rungs | {STOPPED_AT: run.n_samples}
    return Evaluation(metrics, curves, {}, _files(evidence, run.trainer))


def _evidence(run: Prequential, trainer: TrainerSettings) -> Evidence:
    trace = replace(run.trace(), first_scored=trainer.score_from)
    return Evidence(trace, run.pipeline.learner, run.stream, trainer, run.seed)


def _files(evidence: Evidence, trainer: TrainerSettings) -> dict[str, bytes]:
    events = [(event.sample, event.label, event.value) for event in evidence.trace.events]
    files = {
        TRACE: trace_file(evidence.trace, trainer.keep_probabilities),
        EVENTS: _csv_file(events, ("sample", "kind", "value")),
    }
    if evidence.responses is not None:
        files[RESPONSES] = _csv_file(evidence.responses, Response._fields)
    return files


@kernel
def _seed_numba(seed: int) -> None:
    """Compiled code draws from generators of its own."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


def _csv_file(rows: list[Any], columns: tuple[str, ...]) -> bytes:
    csv.writer(file := io.StringIO()).writerows([columns, *rows])
    return file.getvalue().encode()
