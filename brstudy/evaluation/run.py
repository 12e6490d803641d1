"""One run: a learner on a stream with a seed, reduced to what is stored."""

import csv
import io
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from brstudy.evaluation.curves import Curves, metric_curve, needs_own_curve, trace_curves
from brstudy.evaluation.drifts import DriftResponse
from brstudy.evaluation.metrics import PartScores
from brstudy.evaluation.prequential import Prequential
from brstudy.evaluation.rungs import COSTS, STOPPED_AT, Rung
from brstudy.evaluation.scoring import RunScores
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
    may_be_saved: bool = False,
    probes_columns: bool = False,
) -> tuple[Evaluation, Prequential]:
    trainer = TrainerSettings(**config["trainer"])
    seed_shared_generators(seed)
    _seed_numba(seed)
    schema = trainer.schema_of(stream)
    pipeline = Pipeline.from_config(
        config["model"], config["features"], schema, seed, stream.feature_positions()
    )
    run = Prequential(pipeline, stream, seed, trainer, may_be_saved, probes_columns)
    at_rungs: dict[str, float] = {}
    for rung in rungs:
        run.advance(rung.stop)
        if run.n_samples < rung.stop:
            break
        values = _scores(run, replace(trainer, score_from=rung.start)).some_metrics(rung.objectives)
        at_rungs |= dict(zip(rung.keys, values, strict=True))
        if rung.stops(values):
            return _stopped(run, at_rungs), run
    run.finish(learn_all)
    evaluation = assess(run, trainer, objectives)
    evaluation.metrics |= at_rungs
    return evaluation, run


def assess(run: Prequential, trainer: TrainerSettings, objectives: Sequence[str]) -> Evaluation:
    """Score a finished run. `trainer` may differ from its own in which samples are scored."""
    scores = _scores(run, trainer)
    task = scores.task
    trace = scores.trace
    curves = trace_curves(trace, task, trainer.window)
    reference = scores.scorer.reference
    for name in objectives:
        if needs_own_curve(task, name):
            metric = scores.metric_table[name]
            curves.metrics[name] = metric_curve(trace, task, metric, trainer.window, reference)
    return Evaluation(scores.all_metrics(), curves, scores.pooled, _files(scores, trainer))


def _stopped(run: Prequential, at_rungs: dict[str, float]) -> Evaluation:
    """Sum up a stopped run, without any score that could be taken for the whole stream's."""
    scores = _scores(run, run.trainer)
    costs = dict(zip(COSTS, scores.some_metrics(COSTS), strict=True))
    curves = trace_curves(scores.trace, scores.task, run.trainer.window)
    metrics = costs | at_rungs | {STOPPED_AT: run.n_samples}
    return Evaluation(metrics, curves, {}, _files(scores, run.trainer))


def _scores(run: Prequential, trainer: TrainerSettings) -> RunScores:
    trace = replace(run.trace(), first_scored=max(trainer.score_from, run.n_blind))
    return RunScores(trace, run.pipeline.learner, run.stream, trainer, run.seed)


def _files(scores: RunScores, trainer: TrainerSettings) -> dict[str, bytes]:
    trace = scores.trace
    columns = scores.task.output_columns(trace) if trainer.keep_probabilities else {}
    events = [(event.sample, event.label, event.value) for event in trace.events]
    files = {
        TRACE: trace_file(trace, columns),
        EVENTS: _csv_file(events, ("sample", "kind", "value")),
    }
    if scores.responses is not None:
        files[RESPONSES] = _csv_file(scores.responses, DriftResponse._fields)
    return files


@kernel
def _seed_numba(seed: int) -> None:
    """Seed the generators that compiled code draws from, which are its own."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


def _csv_file(rows: list[Any], columns: tuple[str, ...]) -> bytes:
    file = io.StringIO()
    csv.writer(file).writerows([columns, *rows])
    return file.getvalue().encode()
