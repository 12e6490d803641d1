"""Shows how many runs are done, and how long the rest should take.

Runs differ in length and learners in speed, so the estimate counts each learner's samples.
"""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from statistics import median
from typing import NamedTuple

from tqdm import tqdm

from brstudy.evaluation.rungs import STOPPED_AT
from brstudy.execution.jobs import Outcome
from brstudy.study.budget import TimeBudget
from brstudy.study.trials import Run, Trial
from brstudy.support.terminal import progress_line

PairNames = tuple[str, str]  # a dataset and a model
_FEWEST_RUNS = 5  # before an estimate: a worker's first run also pays for its start


class UpcomingRuns(NamedTuple):
    """Runs that no plan has asked for yet. Each is as long as `share` of a run of `like`."""

    like: Trial
    n_runs: int
    share: float = 1.0
    is_last: bool = False  # it starts when all else is done


class Progress:
    def __init__(
        self, upcoming: Callable[[], Iterable[UpcomingRuns]], time_budget: TimeBudget
    ) -> None:
        self.upcoming = upcoming
        self.time_budget = time_budget
        self._count_workers: Callable[[], int] = lambda: 1
        self._bar: tqdm[None] | None = None
        self._open: Counter[tuple[PairNames, int]] = Counter()  # runs, by their pair and length
        self._seconds: dict[PairNames | str, float] = defaultdict(float)  # by pair, and by model
        self._samples: Counter[PairNames | str] = Counter()
        self._overheads: deque[float] = deque(
            maxlen=50
        )  # the seconds of runs beyond their learners'
        self._estimated_at = time.monotonic()
        self._finished_at = self._estimated_at

    def start(self, count_workers: Callable[[], int]) -> None:
        self._count_workers = count_workers
        self._bar = progress_line("{n_fmt} runs in {elapsed}{desc}")

    def add(self, run: Run) -> None:
        self._open[run.trial.point.pair, run.trial.n_samples] += 1

    def remove(self, run: Run) -> None:
        self._open[run.trial.point.pair, run.trial.n_samples] -= 1

    def finish(self, run: Run, outcome: Outcome) -> None:
        self.remove(run)
        self._finished_at = time.monotonic()
        if speed := outcome.metrics.get("samples_per_second"):
            n_samples = outcome.metrics.get(STOPPED_AT, run.trial.n_samples)
            for group in (run.trial.point.pair, run.trial.point.model):
                self._seconds[group] += n_samples / speed
                self._samples[group] += int(n_samples)
            run_seconds = (outcome.end_ms - outcome.start_ms) / 1000
            self._overheads.append(run_seconds - n_samples / speed)
        self.show(n_new=1)

    def show(self, n_new: int = 0) -> None:
        if self._bar is None:
            return
        if time.monotonic() > self._estimated_at + 1:
            self._estimated_at = time.monotonic()
            self._bar.set_description_str(self.estimate(), refresh=False)
        self._bar.update(n_new)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.set_description_str("", refresh=False)
            self._bar.close()

    def estimate(self) -> str:
        """Return the text that follows the count of runs. An untimed learner adds nothing yet."""
        if len(self._overheads) < _FEWEST_RUNS:
            return ""
        upcoming = [work for work in self.upcoming() if work.n_runs]
        asked = [(*group, n_runs) for group, n_runs in self._open.items() if n_runs]
        later = _sizes(work for work in upcoming if not work.is_last)
        last = _sizes(work for work in upcoming if work.is_last)
        seconds = self._time_for(asked + later) + self._time_for(last)
        seconds -= min(time.monotonic() - self._finished_at, self._time_for(asked))
        if seconds > self.time_budget.seconds_left:
            return f"; the time budget ends in {_rough(self.time_budget.seconds_left)}"
        is_timed = all(model in self._samples for (_, model), *_ in asked + later + last)
        return f"; {'about' if is_timed else 'at least'} {_rough(seconds)} to go"

    def _time_for(self, sizes: list[tuple[PairNames, int, int]]) -> float:
        """Estimate the seconds for these runs. The longest takes its time, however many work."""
        overhead = median(self._overheads)
        total = 0.0
        longest = 0.0
        for pair, n_samples, n_runs in sizes:
            group = pair if pair in self._samples else pair[1]
            each = overhead + n_samples * self._seconds[group] / max(self._samples[group], 1)
            total += n_runs * each
            longest = max(longest, each)
        return max(total / self._count_workers(), longest)


def _sizes(works: Iterable[UpcomingRuns]) -> list[tuple[PairNames, int, int]]:
    """Return the pair, the length of a run and the number of runs, for each piece of work."""
    return [
        (work.like.point.pair, int(work.share * work.like.n_samples), work.n_runs) for work in works
    ]


def _rough(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5 * round(seconds / 5), 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
