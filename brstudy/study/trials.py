"""Trials and their runs, with the identity of each."""

import inspect
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from brstudy.config.points import Point
from brstudy.errors import UserError
from brstudy.evaluation.metrics import task_of
from brstudy.evaluation.rungs import Rung
from brstudy.evaluation.task import Task
from brstudy.execution.identity import CodeIdentity
from brstudy.features.pipeline import inputs_of
from brstudy.learners.base import Inputs, Learner, learner_class
from brstudy.streams.base import FILE_STREAM, Stream
from brstudy.study.manifest import Phase, Pick, TrialState
from brstudy.support.building import build, resolve
from brstudy.support.fingerprint import digest
from brstudy.support.words import listed


@dataclass
class Trial:
    point: Point
    stream: Stream
    stream_key: str
    code: str
    phase: Phase
    seeds: list[int]
    number: int | None = None  # within its search or design
    state: TrialState = TrialState.WAITING
    values: list[float] | None = None
    choice_values: list[float] | None = None
    origin: dict[str, Any] | None = None  # the origin of its model, if that is to be saved
    may_win: str | None = None  # the study's name, if its run is to return its model too
    held_out_run_key: str | None = None  # of a run that may have returned this trial's outcome too
    rungs: list[Rung] = field(default_factory=list)  # at which its first run may be stopped
    steps: dict[int, float] = field(default_factory=dict)  # under halving, its scores by sample
    stopped_at: int | None = None
    pick: Pick | None = None

    @cached_property
    def key(self) -> str:
        """The trial's identity. It ignores the timeout, on which no finished run depends."""
        trainer = self.point.config["trainer"] | {"timeout": None}
        config = {**self.point.config, "trainer": trainer, "dataset": self.stream_key}
        return digest(config, self.code, self.origin)

    @property
    def parent_key(self) -> str:
        """The identity of the trial's parent run.

        Unlike `key`, it tells tuning seeds from held-out ones. More seeds do not change it.
        """
        return digest("parent", self.key, self.seeds[0], self.state == TrialState.PRUNED)

    @cached_property
    def n_samples(self) -> int:
        return self.point.trainer.length(self.stream)

    @property
    def learner(self) -> str:
        """The path of the learner's class, whatever the model is named and whatever it reads."""
        return self.point.config["model"]["_target_"]

    @property
    def learner_class(self) -> type[Learner]:
        return learner_class(resolve(self.learner))

    @property
    def inputs(self) -> Inputs:
        model = self.point.config["model"]
        features = self.point.config["features"]
        return inputs_of(resolve(self.learner), model, features["kind"])

    @property
    def task(self) -> Task:
        target = self.point.trainer.schema_of(self.stream).target
        return task_of(target, self.stream.positive_class)

    @property
    def runs(self) -> list["Run"]:
        return [Run(self, seed) for seed in self.seeds]


@dataclass
class Run:
    trial: Trial
    seed: int

    @property
    def rungs(self) -> list[Rung]:
        return self.trial.rungs if self.seed == self.trial.seeds[0] else []

    @property
    def key(self) -> str:
        return digest(self.trial.key, self.seed, *map(vars, self.rungs))


def _require_complete_class(point: Point) -> None:
    target = resolve(point.config["dataset"]["_target_"])
    if not inspect.isabstract(target):
        return
    missing = sorted(target.__abstractmethods__)
    message = f"The dataset {point.dataset} must define {listed(missing)} in its class."
    if "schema" in missing:
        message += " Make schema a class attribute or a property; __init__ is too late."
    raise UserError(message)


class TrialFactory:
    """Builds each stream once, however many trials use it."""

    def __init__(self) -> None:
        self.identity = CodeIdentity()
        self.streams: dict[str, Stream] = {}

    def stream(self, point: Point) -> Stream:
        """Return the point's whole dataset."""
        name = digest(point.config["dataset"])
        if name not in self.streams:
            _require_complete_class(point)
            self.streams[name] = build(point.config["dataset"])
            if not isinstance(self.streams[name], Stream):
                raise UserError(f"The dataset {point.dataset} must subclass brstudy's Stream.")
            if not hasattr(self.streams[name], "n_samples"):
                raise UserError(f"The dataset {point.dataset} must set n_samples, its length.")
        return self.streams[name]

    def visible_stream(self, point: Point) -> tuple[Stream, str]:
        """Return as much of the dataset as the point's runs may know, and that stream's key."""
        trainer = point.trainer
        delay = None if trainer.score_pending else trainer.label_delay
        name = digest(point.config["dataset"], trainer.max_samples, delay)
        if name not in self.streams:
            stream = self.stream(point)
            if trainer.max_samples:
                stream = stream.head(trainer.max_samples)
            if not trainer.score_pending:
                stream = stream.with_known_labels(trainer.known_by_end(stream))
            self.streams[name] = stream
        content = self.streams[name].content
        settings = dict(point.config["dataset"])
        if settings["_target_"] == FILE_STREAM:  # the same rows are the same under any name
            settings.pop("path", None)
            settings.pop("served", None)
        return self.streams[name], digest(settings, trainer.max_samples, delay, content)

    def trial(self, point: Point, phase: Phase, seeds: range, number: int | None = None) -> Trial:
        stream, stream_key = self.visible_stream(point)
        point.trainer.require_something_to_learn(stream)
        code = self.identity.of(point.config)
        return Trial(point, stream, stream_key, code, phase, list(seeds), number)
