"""Feeds the workers and stores what they return. Only this process writes to the databases."""

import queue
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from brstudy.errors import UserError
from brstudy.execution.executor import Executor
from brstudy.execution.jobs import Job, Outcome
from brstudy.study.budget import TimeBudget
from brstudy.study.manifest import Phase
from brstudy.study.progress import Progress
from brstudy.study.reuse import OtherStudies
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Run
from brstudy.support.cells import is_cell

_STORED_AT_ONCE = 24  # a server takes them side by side


@dataclass
class Together:
    plans: list["Plan"]


# A plan yields the runs that it needs, and is resumed once all of them are stored. Or it yields
# other plans, and is resumed once they have ended.
Plan = Generator[list[Run] | Together, None, None]


@dataclass
class _Task:
    plan: Plan
    parent: "_Task | None" = None
    n_missing: int = 0  # runs or plans


class Coordinator:
    def __init__(
        self,
        tracker: Tracker,
        start_executor: Callable[[], Executor],
        scratch: Path,
        progress: Progress,
        time_budget: TimeBudget,
    ) -> None:
        self.tracker, self.start_executor, self.scratch = tracker, start_executor, scratch
        self.progress, self.time_budget = progress, time_budget
        self.without_data: set[str] = set()  # datasets whose plans end at the first missing run
        self.others: OtherStudies | None = None  # to copy runs from
        self.n_computed = self.n_copied = self._n_in_flight = 0
        self._ready: deque[_Task] = deque()
        self._backlog: deque[Run] = deque()
        self._waiting: dict[str, list[_Task]] = {}
        self._finished: queue.SimpleQueue[tuple[Run, Outcome]] = queue.SimpleQueue()
        self._winners: dict[str | None, Outcome] = {}  # by the key of the run that brought each
        self._shared: set[str] = set()

    @cached_property
    def executor(self) -> Executor:
        """Started only if there is work."""
        executor = self.start_executor()
        self.progress.start(executor.n_workers)  # a cluster may grow
        return executor

    def drive(self, plans: Iterable[Plan]) -> None:
        self._ready += map(_Task, plans)
        while self._ready or self._backlog or self._n_in_flight:
            self._feed_workers()
            if self._ready and (self._finished.empty() or not self._backlog):
                self._advance(self._ready.popleft())
            elif self._n_in_flight:
                self._store(self._next_outcomes())

    def close(self) -> None:
        self.progress.close()
        if "executor" in vars(self):
            self.executor.close()

    def _feed_workers(self) -> None:
        while self._backlog and self._n_in_flight < self._most_in_flight:
            run = self._backlog.popleft()
            has_begun = self.n_computed or self._n_in_flight
            if run.trial.phase == Phase.GRID and has_begun and self.time_budget.cuts_short():
                self.progress.remove(run)  # its plan waits for the next start
            else:
                self._submit(run)
                self._n_in_flight += 1

    @property
    def _most_in_flight(self) -> int:
        """So outcomes cannot pile up in memory, nor runs outlast a time budget."""
        if self.time_budget.is_limited:
            return self.executor.n_workers() + 1
        return 4 * self.executor.most_workers + 32

    def _next_outcomes(self) -> list[tuple[Run, Outcome]]:
        finished: list[tuple[Run, Outcome]] = []
        while not finished:
            with suppress(queue.Empty):
                finished.append(self._finished.get(timeout=1))
            self.progress.show()
        while len(finished) < _STORED_AT_ONCE and not self._finished.empty():
            finished.append(self._finished.get())
        return finished

    def _advance(self, task: _Task) -> None:
        for wanted in task.plan:
            if isinstance(wanted, Together):
                task.n_missing = len(wanted.plans)
                self._ready += (_Task(plan, task) for plan in wanted.plans)
            else:
                missing = self._missing(wanted)
                if any(run.trial.point.dataset in self.without_data for run in missing.values()):
                    break
                self._wait_for(missing, task)
            if task.n_missing:
                return
        if task.parent:
            self._count_down(task.parent)

    def _missing(self, runs: list[Run]) -> dict[str, Run]:
        missing = {run.key: run for run in runs if not self.tracker.is_done(run)}
        for key, run in list(missing.items()):
            if outcome := self._winners.pop(run.trial.repeats, None):
                self.tracker.record([(missing.pop(key), outcome)])
                self.n_computed += 1
        for key in self._copy_stored(missing):
            del missing[key]
        return missing

    def _wait_for(self, missing: dict[str, Run], task: _Task) -> None:
        task.n_missing = len(missing)
        for key, run in missing.items():
            if key not in self._waiting:
                self._backlog.append(run)
                self.progress.add(run)
            self._waiting.setdefault(key, []).append(task)

    def _count_down(self, task: _Task) -> None:
        task.n_missing -= 1
        if task.n_missing == 0:
            self._ready.append(task)

    def _copy_stored(self, missing: dict[str, Run]) -> list[str]:
        """Returns the keys of those that another study had."""
        copied, found = [], []
        for key, run in missing.items():
            if self.others and key not in self._waiting and (outcome := self.others.outcome(run)):
                copied.append(key)
                found.append((run, outcome))
            if len(found) == _STORED_AT_ONCE:
                self.tracker.record(found)
                found = []
        if found:
            self.tracker.record(found)
        self.n_copied += len(copied)
        return copied

    def _submit(self, run: Run) -> None:
        import joblib

        trial = run.trial
        if trial.stream_key not in self._shared:
            self._shared.add(trial.stream_key)
            stream, target = trial.stream, trial.point.config["dataset"]["_target_"]
            if is_cell(target.partition(".")[0]):  # its class has no name that a worker can import
                stream = joblib.wrap_non_picklable_objects(stream, keep_wrapper=False)
            joblib.dump(stream, self.scratch / trial.stream_key)
            self.executor.share(self.scratch / trial.stream_key)
        config, objectives = trial.point.config, self.tracker.objectives
        job = Job(
            config, run.seed, trial.stream_key, trial.code, trial.origin, objectives, run.rungs
        )
        job.may_win = trial.may_win
        self.executor.submit(job, lambda outcome: self._finished.put((run, outcome)))

    def _store(self, finished: list[tuple[Run, Outcome]]) -> None:
        for _, outcome in finished:
            if outcome.refusal:
                raise UserError(outcome.refusal)
        self.tracker.record(finished)
        self.n_computed += len(finished)
        self._n_in_flight -= len(finished)
        for run, outcome in finished:
            self.progress.finish(run, outcome)
            if outcome.as_winner:
                self._winners[run.key] = outcome.as_winner
            for task in self._waiting.pop(run.key):
                self._count_down(task)
