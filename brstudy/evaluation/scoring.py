"""Scores a run, and the baselines on its samples. They get its labels, just as late."""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from brstudy.evaluation.arrivals import labels_given
from brstudy.evaluation.drifts import DriftResponse, responses
from brstudy.evaluation.metrics import (
    LEARNER,
    FinishedRun,
    Part,
    PartScores,
    metric_key,
    metrics_of,
    task_of,
)
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trace import Trace, chunks_of, positions_among
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.learners.base import EventKind, Learner
from brstudy.schema import GAP_CODE, NO_ENTITY, Array, Rows, Schema, Season, Target
from brstudy.streams.base import Batch, Stream, Timeline

_MAX_REMEMBERED = 32


class LabelStream(Stream):
    """A stream's samples without their features. They keep their times and their entities.

    The baselines of classes read an entity's number as the row's one feature. Those of a quantity
    read the history, which needs it as a category.
    """

    def __init__(
        self,
        labels: Array,
        target: Target,
        recorded: bool,
        timeline: Timeline | None = None,
        positive_class: int = 1,
        entities: Array | None = None,
        seasons: tuple[Season, ...] = (),
    ) -> None:
        self.labels = labels
        self.n_samples = len(labels)
        self.recorded = recorded
        self.positive_class = positive_class
        self._target = target
        self._timeline = timeline
        self._seasons = seasons
        self._entities = None if entities is None else entities[: len(labels)]

    @classmethod
    def of(cls, stream: Stream, labels: Array, trainer: TrainerSettings) -> "LabelStream":
        return cls(
            labels,
            trainer.schema_of(stream).target,
            stream.recorded,
            stream.timeline(),
            stream.positive_class,
            stream.entities(),
            stream.schema.seasons,
        )

    @property
    def schema(self) -> Schema:
        has_clock = self._timeline is not None
        schema = Schema(0, target=self._target, has_clock=has_clock, seasons=self._seasons)
        if self._entities is None:
            return schema
        n_entities = int(self._entities.max()) + 1
        schema = replace(schema, n_entities=n_entities)
        if schema.is_quantity:
            return replace(schema, indicators=(0,), entity=(0,))
        return replace(schema, n_features=1)

    def entities(self) -> Array | None:
        return self._entities

    def timeline(self) -> Timeline | None:
        return self._timeline

    def blocks(self, seed: int) -> Iterator[tuple[Array, Array]]:
        for batch in self.batches(seed):
            yield batch.rows.features, batch.labels

    def batches(self, seed: int) -> Iterator[Batch]:
        times, label_times, _ = self._timeline or (None, None, False)
        for chunk in chunks_of(range(self.n_samples), self._target.n_outputs):
            samples = slice(chunk.start, chunk.stop)
            rows = Rows.plain(np.zeros((len(chunk), 0)))
            if self._entities is not None and self.schema.entity:
                rows = rows._replace(codes=self._entities[samples, None] - NO_ENTITY + GAP_CODE)
            elif self._entities is not None:
                rows = rows._replace(features=self._entities[samples, None])
            if times is not None:
                rows = rows._replace(times=times[samples])
            own_times = None if label_times is None else label_times[samples]
            yield Batch(rows, self.labels[samples], own_times)

    def fingerprint(self) -> tuple[object, ...]:
        hashes = hashlib.sha1(self.labels.data, usedforsecurity=False)
        times, label_times, simultaneous = self._timeline or (None, None, False)
        for array in (times, label_times, self._entities):
            hashes.update(b"" if array is None else array.tobytes())
        facts = self._target, self._seasons, self.recorded, self.positive_class
        return hashes.digest(), simultaneous, *facts


class Scorer:
    """Scores any learner's trace of one stream, and holds the baselines' scores.

    `kept` marks the samples whose labels may be seen, if not all may.
    """

    def __init__(
        self, labels: LabelStream, trainer: TrainerSettings, seed: int, kept: Array | None
    ) -> None:
        self.labels = labels
        self.trainer = trainer
        self.seed = seed
        self.kept = kept
        has_entities = labels.entities() is not None
        self.schema = schema = trainer.schema_of(labels)
        self.task = task_of(
            schema.target, labels.positive_class, has_entities, schema.naive_seasons
        )
        first_baseline = self._run(self.task.first_baseline)
        self.reference = self.task.sample_scores(first_baseline.labels, first_baseline.predictions)
        scored = range(first_baseline.first_scored, len(first_baseline.labels))
        self.parts = {Part.ALL: scored}
        (first_checked,) = positions_among(kept, [trainer.check_from or 0])
        if scored.start < first_checked < scored.stop:
            self.parts[Part.CHOICE] = range(scored.start, first_checked)
            self.parts[Part.CHECK] = range(first_checked, scored.stop)

    @cached_property
    def baselines(self) -> dict[str, PartScores]:
        return {name: self.scores(self._run(name)) for name in self.task.baselines}

    @property
    def baseline_scores(self) -> dict[str, float]:
        """Each baseline's plain score over all the scored samples."""
        return {name: own[Part.ALL][self.task.score][0] for name, own in self.baselines.items()}

    def visible(self, trace: Trace) -> Trace:
        return trace if self.kept is None else trace.only(self.kept)

    def scores(self, trace: Trace) -> PartScores:
        """Return the pooled metrics of a trace that holds only the visible samples."""
        by_stretch = self.labels.recorded or len(self.parts) > 1
        scores = {
            part: self.task.scores(trace, samples, self.task.metrics, self.reference, by_stretch)
            for part, samples in self.parts.items()
        }
        for part, among in self.entity_parts.items():
            tally = self.task.tally_of(trace, self._reported, self.reference, among)
            scores[part] = {name: [each] for name, each in self.task.tally_scores(tally).items()}
        return scores

    @cached_property
    def entity_parts(self) -> dict[Part, Array]:
        """Masks of the reported samples of new and of known entities, unless there are none."""
        entities = self.labels.entities()
        if entities is None:
            return {}
        n_samples = len(entities)
        is_given = labels_given(slice(0, n_samples), self.trainer.label_share, self.seed)
        served = np.where(is_given, self.trainer.first_to_use_label(self.labels), n_samples)
        first_served = np.full(entities.max() + 2, n_samples)  # the last is for `NO_ENTITY`
        np.minimum.at(first_served, entities, served)
        first_served[NO_ENTITY] = n_samples
        is_known = first_served[entities] <= np.arange(n_samples)
        if self.kept is not None:
            is_known = is_known[self.kept]
        is_reported = np.arange(len(is_known)) >= self._reported.start
        parts = {Part.NEW_ENTITIES: ~is_known, Part.KNOWN_ENTITIES: is_known}
        masks = {part: among & is_reported for part, among in parts.items()}
        return {part: among for part, among in masks.items() if among.any()}

    @property
    def _reported(self) -> range:
        return self.parts.get(Part.CHECK, self.parts[Part.ALL])

    def _run(self, baseline: str) -> Trace:
        pipeline = Pipeline.of(self.task.baseline_class(baseline), self.schema)
        trace = run_prequential(pipeline, self.labels, self.seed, self.trainer)
        trace.labels = self.labels.labels  # they are equal, and one copy is enough
        return self.visible(trace)


_remembered: OrderedDict[object, Scorer] = OrderedDict()


def scorer_for(
    labels: LabelStream, trainer: TrainerSettings, seed: int = 0, kept: Array | None = None
) -> Scorer:
    """Return a scorer. A study's runs mostly share their labels, so the latest are remembered."""
    seed = seed if trainer.label_share < 1 else 0  # it only chooses the labels that come
    key = labels.fingerprint(), trainer, seed, None if kept is None else kept.tobytes()
    if key not in _remembered:
        _remembered[key] = Scorer(labels, trainer, seed, kept)
        if len(_remembered) > _MAX_REMEMBERED:
            _remembered.popitem(last=False)
    _remembered.move_to_end(key)
    return _remembered[key]


class RunScores:
    """The metrics of one run. Its trace may end before the stream does."""

    def __init__(
        self, trace: Trace, learner: Learner, stream: Stream, trainer: TrainerSettings, seed: int
    ) -> None:
        kept = None
        if not trainer.score_pending:
            kept = trainer.known_by_end(stream)[: len(trace.labels)]
        labels = LabelStream.of(stream, trace.labels, trainer)
        self.scorer = scorer_for(labels, trainer, seed, kept)
        self.task = self.scorer.task
        self.trace = self.scorer.visible(trace)
        self.learner = learner
        self.stream = stream
        self.metric_table = metrics_of(type(self.task))

    @cached_property
    def pooled(self) -> dict[str, PartScores]:
        """The pooled metrics of the learner, and of each baseline."""
        return {LEARNER: self.scorer.scores(self.trace), **self.scorer.baselines}

    def all_metrics(self) -> dict[str, float]:
        """Return the metrics that are defined, by the keys under which a run stores them."""
        run = FinishedRun(self.trace, self.learner, self.responses, self.scorer.baseline_scores)
        values = {
            name: metric.compute(run)
            for name, metric in self.metric_table.items()
            if not metric.pooled
        }
        values |= run.mode_shares()
        for part, scores in self.pooled[LEARNER].items():
            values |= {metric_key(name, part): whole for name, (whole, *_) in scores.items()}
        for part, among in self.scorer.entity_parts.items():
            values[f"{part}/n_samples"] = np.count_nonzero(among)
        return {name: float(value) for name, value in values.items() if value is not None}

    def some_metrics(self, names: Sequence[str]) -> list[float]:
        """Return only these metrics, which is far cheaper, with NaN for one that is undefined."""
        samples = self.scorer.parts[Part.ALL]
        if not samples:
            return [math.nan] * len(names)
        metrics = [self.metric_table[name] for name in names]
        pooled = [metric for metric in metrics if metric.pooled]
        values = {}
        if len(pooled) < len(metrics):
            run = FinishedRun(self.trace, self.learner, self.responses, baseline_scores={})
            values = {metric.name: metric.compute(run) for metric in metrics if not metric.pooled}
        reference = self.scorer.reference
        for name, (whole,) in self.task.scores(self.trace, samples, pooled, reference).items():
            values[name] = whole
        return [math.nan if values[name] is None else float(values[name]) for name in names]

    @cached_property
    def responses(self) -> list[DriftResponse] | None:
        """How the run met each known drift among its scored samples, or None if none are known."""
        drifts = self.stream.drift_points
        if drifts is None:
            return None
        trace = self.trace
        first = trace.n_blind  # a drift needs a prediction before it
        drifts = sorted({at for at in positions_among(self.scorer.kept, drifts) if at > first})
        scores = self.task.sample_scores(trace.labels, trace.predictions)
        alarms = trace.samples_of(EventKind.DRIFT)
        window = self.scorer.trainer.window
        found = responses(self.task, scores, alarms, drifts, self.stream.drift_span, window)
        return [each for each in found if each.drift >= trace.first_scored]
