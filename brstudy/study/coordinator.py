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

_STORED_AT_ONCE = 24  # runs; a tracking server takes them in parallel


@dataclass
class SubPlans:
    """Plans that run concurrently, while the plan that has yielded them waits."""

    plans: list["Plan"]


# A plan yields the runs that it needs, and is resumed once all of them are stored. Or it yields
# other plans, and is resumed once they have ended.
Plan = Generator[list[Run] | SubPlans, None, None]


@dataclass
class _ActivePlan:
    """A plan that has not ended, and the plan that waits for it."""

    plan: Plan
    parent: "_ActivePlan | None" = None
    n_missing: int = 0  # the runs or the plans that it waits for


class Coordinator:
    def __init__(
        self,
        tracker: Tracker,
        start_executor: Callable[[], Executor],
        scratch: Path,
        progress: Progress,
        time_budget: TimeBudget,
    ) -> None:
        self.tracker = tracker
        self.start_executor = start_executor
        self.scratch = scratch
        self.progress = progress
        self.time_budget = time_budget
        self.without_data: set[str] = set()  # datasets whose plans end at the first missing run
        self.others: OtherStudies | None = None  # to copy runs from
        self.n_computed = 0
        self.n_copied = 0
        self._n_in_flight = 0
        self._ready: deque[_ActivePlan] = deque()  # plans that can be resumed
        self._backlog: deque[Run] = deque()  # runs that no worker has been sent yet
        self._waiting: dict[str, list[_ActivePlan]] = {}  # by the key of the run that they need
        self._finished: queue.SimpleQueue[tuple[Run, Outcome]] = queue.SimpleQueue()
        # The outcomes with a saved model that held-out runs have returned, by those runs' keys.
        self._winners: dict[str | None, Outcome] = {}
        self._shared: set[str] = set()  # the keys of the streams that the workers have

    @cached_property
    def executor(self) -> Executor:
        """The executor, which is started only once there is work for it."""
        executor = self.start_executor()
        self.progress.start(executor.n_workers)  # it keeps counting, since a cluster may grow
        return executor

    def drive(self, plans: Iterable[Plan]) -> None:
        """Run the plans to their end, or as far as the time budget lets them go."""
        self._ready += map(_ActivePlan, plans)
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
        """A limit that keeps outcomes from piling up in memory, and runs within a time budget."""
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

    def _advance(self, active: _ActivePlan) -> None:
        """Resume a plan until it has to wait, or ends."""
        for wanted in active.plan:
            if isinstance(wanted, SubPlans):
                active.n_missing = len(wanted.plans)
                self._ready += (_ActivePlan(plan, active) for plan in wanted.plans)
            else:
                missing = self._missing(wanted)
                if any(run.trial.point.dataset in self.without_data for run in missing.values()):
                    break
                self._wait_for(missing, active)
            if active.n_missing:
                return
        if active.parent:
            self._count_down(active.parent)

    def _missing(self, runs: list[Run]) -> dict[str, Run]:
        """Return the runs that must be computed, by key. Store any whose outcome exists already."""
        missing = {run.key: run for run in runs if not self.tracker.is_done(run)}
        for key, run in list(missing.items()):
            outcome = self._winners.pop(run.trial.held_out_run_key, None)
            if outcome:
                del missing[key]
                self.tracker.record([(run, outcome)])
                self.n_computed += 1
        for key in self._copy_stored(missing):
            del missing[key]
        return missing

    def _wait_for(self, missing: dict[str, Run], active: _ActivePlan) -> None:
        active.n_missing = len(missing)
        for key, run in missing.items():
            if key not in self._waiting:
                self._backlog.append(run)
                self.progress.add(run)
            self._waiting.setdefault(key, []).append(active)

    def _count_down(self, active: _ActivePlan) -> None:
        active.n_missing -= 1
        if active.n_missing == 0:
            self._ready.append(active)

    def _copy_stored(self, missing: dict[str, Run]) -> list[str]:
        """Copy the runs that another study has stored, and return their keys."""
        if not self.others:
            return []
        copied = []
        found = []
        for key, run in missing.items():
            outcome = None if key in self._waiting else self.others.outcome(run)
            if outcome:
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
            stream = trial.stream
            target = trial.point.config["dataset"]["_target_"]
            if is_cell(target.partition(".")[0]):  # its class has no name that a worker can import
                stream = joblib.wrap_non_picklable_objects(stream, keep_wrapper=False)
            joblib.dump(stream, self.scratch / trial.stream_key)
            self.executor.share(self.scratch / trial.stream_key)
        job = Job(
            config=trial.point.config,
            seed=run.seed,
            stream_file=trial.stream_key,
            code=trial.code,
            origin=trial.origin,
            objectives=self.tracker.objectives,
            rungs=run.rungs,
            may_win=trial.may_win,
        )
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
            for active in self._waiting.pop(run.key):
                self._count_down(active)
