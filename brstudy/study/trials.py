"""Trials and their runs, with the identity of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from brstudy.config.points import Point
from brstudy.errors import UserError
from brstudy.evaluation.protocol import Protocol
from brstudy.execution.identity import CodeIdentity
from brstudy.streams.base import Stream
from brstudy.study.manifest import Phase, TrialState
from brstudy.support.building import build
from brstudy.support.fingerprint import digest


@dataclass
class Trial:
    point: Point
    stream: Stream
    stream_key: str
    code: str
    phase: Phase
    seeds: list[int]
    number: int | None = None  # within its search
    state: TrialState = TrialState.WAITING
    values: list[float] | None = None

    @cached_property
    def key(self) -> str:
        return digest(self.point.config, self.stream_key, self.code, self.phase == Phase.MODEL)

    @property
    def parent_key(self) -> str:
        """Unlike `key`, it tells tuning seeds from held-out ones. More seeds do not change it."""
        return digest("parent", self.key, self.seeds[0], self.state == TrialState.PRUNED)

    @property
    def runs(self) -> list["Run"]:
        return [Run(self, seed) for seed in self.seeds]


@dataclass
class Run:
    trial: Trial
    seed: int

    @property
    def key(self) -> str:
        return digest(self.trial.key, self.seed)


class TrialFactory:
    """Builds each stream once, however many trials use it."""

    def __init__(self) -> None:
        self.identity = CodeIdentity()
        self.streams: dict[str, Stream] = {}

    def stream(self, point: Point, head: int | None = None) -> tuple[Stream, str]:
        name = digest(point.config["dataset"], head)
        if name not in self.streams:
            stream = self.stream(point)[0].head(head) if head else build(point.config["dataset"])
            if not isinstance(stream, Stream):
                raise UserError(f"The dataset {point.dataset} must subclass brstudy's Stream.")
            self.streams[name] = stream
        return self.streams[name], digest(name, self.streams[name].content)

    def trial(self, point: Point, phase: Phase, seeds: range, **details: Any) -> Trial:
        protocol = Protocol(**point.config["trainer"])
        stream, stream_key = self.stream(point, protocol.max_samples)
        protocol.length(stream)
        code = self.identity.of(point.config)
        return Trial(point, stream, stream_key, code, phase, list(seeds), **details)
