"""What a run is made of, and its `trainer` settings."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Gt, Le, Lt
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from brstudy.errors import UserError
from brstudy.schema import COVERAGE, Array, Schema
from brstudy.streams.base import Stream
from brstudy.support import durations
from brstudy.support.settings import Count, Offset, Settings

# What a run that saves its model scores. Without `score_pending`, the labels that come after the
# end would be hidden from the model too.
WHOLE_STREAM: Settings = {"score_from": 0, "check_from": None, "score_pending": True}
DECISION_KEYS = ("costs", "flag_share", "flag_period")


class RunConfig(TypedDict):
    """The settings that, with a seed, decide a run's result."""

    dataset: Settings
    model: Settings
    features: Settings
    trainer: Settings


@dataclass(frozen=True)
class TrainerSettings:
    window: Count = 100
    max_samples: Count | None = None
    label_delay: Annotated[int, Ge(0), Le(100_000)] | str = 0  # samples, or a duration
    score_from: Offset = 0  # earlier samples are learnt but not scored
    score_pending: bool = True  # whether a label that has not come by the end is scored
    check_from: Count | None = None  # the scored samples before and from here are also scored apart
    keep_probabilities: bool = True  # in the trace
    timeout: Annotated[float, Gt(0), Le(1e7)] | None = None  # seconds; the executor enforces it
    label_share: Annotated[float, Gt(0), Le(1)] = 1.0  # the others never come, but are scored
    coverage: Annotated[float, Ge(0.1), Le(0.999)] = COVERAGE  # of a quantity's intervals
    costs: dict[str, Any] | None = field(default=None, hash=False)  # see `stated_costs`
    flag_share: Annotated[float, Ge(1e-4), Lt(1)] | None = None
    flag_period: Count | str | None = None  # rows, or a duration

    def schema_of(self, stream: Stream) -> Schema:
        """Return the stream's schema, with the intervals' level and the decision in its target."""
        target: Any = stream.schema.target.at_coverage(self.coverage)
        if target.decision is None and (self.costs or self.flag_share):
            from brstudy.evaluation.stated_decision import decision_on  # it loads pandas

            target = replace(target, decision=decision_on(stream, self))
        return replace(stream.schema, target=target)

    def length(self, stream: Stream) -> int:
        n = min(stream.n_samples, self.max_samples or stream.n_samples)
        if self.score_from >= n:
            raise UserError(f"trainer.score_from={self.score_from} leaves none of {n} samples.")
        if self.check_from and not self.score_from < self.check_from < n:
            raise UserError(
                f"trainer.check_from={self.check_from} must lie within the scored samples."
            )
        return n

    @property
    def delay_seconds(self) -> float | None:
        """The labels' delay in seconds, or None if it counts samples."""
        if not isinstance(self.label_delay, str):
            return None
        seconds = durations.seconds_in(self.label_delay)
        if seconds is None:
            raise UserError(
                f"trainer.label_delay={self.label_delay} is neither a number of rows nor a "
                f"duration such as {durations.EXAMPLES}."
            )
        return seconds

    def first_to_use_label(self, stream: Stream) -> Array:
        """Return for each sample the first one that can use its label. It may lie past the end."""
        n = self.length(stream)
        timeline = stream.timeline()
        seconds = self.delay_seconds
        if timeline and timeline.label_times is not None:
            if self.label_delay:
                raise UserError(
                    "Give trainer.label_delay or the labels' own times, not both. Those come from "
                    "dataset.label_time or dataset.served."
                )
            return timeline.first_after(np.maximum(timeline.label_times[:n], timeline.times[:n]))
        if seconds is None:
            served = np.arange(n) + int(self.label_delay) + 1
            if timeline and timeline.simultaneous:
                return np.maximum(served, timeline.first_after(timeline.times[:n]))
            return served
        if timeline is None or not stream.schema.has_clock:
            raise UserError(
                f"trainer.label_delay={self.label_delay} needs rows with dates or times: name "
                "their column in dataset.time, or give the delay as a number of rows."
            )
        return timeline.first_after(timeline.times[:n] + seconds)

    def newest_label(self, stream: Stream) -> Array:
        """Return for each sample the latest one whose label it can use, or -1."""
        served = self.first_to_use_label(stream)
        n_samples = len(served)
        newest = np.full(n_samples + 1, -1)
        np.maximum.at(newest, np.minimum(served, n_samples), np.arange(n_samples))
        return np.maximum.accumulate(newest[:n_samples])

    def label_ages(self, stream: Stream) -> Array:
        """Return how old each sample's newest label is on the rows' clock, where that is known."""
        timeline = stream.timeline()
        assert timeline
        newest = self.newest_label(stream)
        samples = np.flatnonzero(newest >= 0)
        samples = samples[np.isfinite(timeline.times[newest[samples]])]
        return timeline.times[samples] - timeline.times[newest[samples]]

    def known_by_end(self, stream: Stream) -> Array:
        """Tell for each sample whether its label comes before the stream ends."""
        n = self.length(stream)
        timeline = stream.timeline()
        waits_for_a_time = timeline and (timeline.simultaneous or timeline.label_times is not None)
        if waits_for_a_time or isinstance(self.label_delay, str):
            return self.first_to_use_label(stream) < n
        known = np.zeros(n, bool)
        known[: max(n - self.label_delay, 0)] = True
        return known

    def most_waiting(self, stream: Stream) -> int:
        """Return about how many rows wait for their labels at once, at most."""
        timeline = stream.timeline()
        n = self.length(stream)
        if timeline is None and isinstance(self.label_delay, int):
            return round(self.label_share * min(self.label_delay, n))
        will_come = np.ones(n, bool)
        if timeline and timeline.label_times is not None:
            will_come = np.isfinite(timeline.label_times[:n])
        ends = np.minimum(self.first_to_use_label(stream)[will_come], n)
        changes = will_come - np.bincount(ends, minlength=n + 1)[:n]
        return round(self.label_share * int(np.cumsum(changes).max()))

    def kept_in_trace(self, stream: Stream) -> Array:
        """Tell for each sample whether a run's trace has it."""
        return self.known_by_end(stream) | self.score_pending

    def require_something_to_learn(self, stream: Stream) -> None:
        known = self.known_by_end(stream)
        if self.label_share * len(known) < 1:
            raise UserError(
                f"trainer.label_share={self.label_share} leaves nothing to learn of "
                f"{len(known):,} samples."
            )
        self._require_label_before_check(stream)
        counts_samples = isinstance(self.label_delay, int) and self.label_delay > 0
        n_too_late = 1 if counts_samples else 0  # that label comes after the last prediction
        if known.sum() > n_too_late:
            return
        problem = f"no label comes before the last of the {len(known):,} samples"
        timeline = stream.timeline()
        if self.label_delay:
            cause = f"trainer.label_delay={self.label_delay}"
        elif timeline and timeline.label_times is not None:
            cause = "dataset.label_time"
        else:
            raise UserError(
                f"All samples share one time, so {problem}. If they came one after another, set "
                "dataset.order=file."
            )
        raise UserError(f"{cause} leaves nothing to learn: {problem}.")

    def _require_label_before_check(self, stream: Stream) -> None:
        """Refuse a quantity's checking part if no sample before it would be scored."""
        if not self.check_from or stream.schema.target.scores_blind_guesses:
            return
        n_blind = int(self.first_to_use_label(stream).min())
        if self.check_from <= n_blind < self.length(stream):
            raise UserError(
                f"The first label comes only after {n_blind:,} of the {self.length(stream):,} "
                "samples, which leaves none to choose a learner by. The stream must be about three "
                "times as long as its labels' delay."
            )
