"""Feeds the workers and stores what they return. Only this process writes to the databases."""

import queue
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tqdm import tqdm

from brstudy.errors import UserError
from brstudy.execution.executor import Executor
from brstudy.execution.jobs import Job, Outcome
from brstudy.study.ledger import Ledger
from brstudy.study.reuse import OtherStudies
from brstudy.study.trials import Run
from brstudy.support.cells import is_cell

# A plan yields the runs that it needs, and is resumed once all of them are stored.
Plan = Generator[list[Run], None, None]
_STORED_AT_ONCE = 24  # a server takes them side by side


@dataclass
class _Waiting:
    plan: Plan
    n_missing: int


class Coordinator:
    def __init__(
        self, ledger: Ledger, start_executor: Callable[[], Executor], scratch: Path, n_runs: int
    ) -> None:
        self.ledger, self.start_executor, self.scratch = ledger, start_executor, scratch
        self.without_data: set[str] = set()  # datasets whose plans end at the first missing run
        self.others: OtherStudies | None = None  # to copy runs from
        self.n_computed = self.n_copied = 0
        self._backlog: deque[Run] = deque()
        self._waiting: dict[str, list[_Waiting]] = {}
        self._finished: queue.SimpleQueue[tuple[Run, Outcome]] = queue.SimpleQueue()
        self._shared: set[str] = set()
        interval = 0.2 if sys.stderr.isatty() else 5
        self._progress = tqdm(total=n_runs, unit="run", smoothing=0, mininterval=interval, delay=1)

    @cached_property
    def executor(self) -> Executor:
        """Started only if there is work."""
        print("Starting workers. A learner's first run ever also compiles it.", file=sys.stderr)
        return self.start_executor()

    def drive(self, plans: Iterable[Plan]) -> None:
        ready, n_in_flight = deque(plans), 0
        while ready or self._backlog or n_in_flight:
            # A bounded number of runs is under way, so outcomes cannot pile up in memory.
            while self._backlog and n_in_flight < 4 * self.executor.n_workers + 32:
                self._submit(self._backlog.popleft())
                n_in_flight += 1
            if ready and (self._finished.empty() or not self._backlog):
                self._advance(ready.popleft())
            elif n_in_flight:
                finished = [self._finished.get()]
                while len(finished) < _STORED_AT_ONCE and not self._finished.empty():
                    finished.append(self._finished.get())
                ready += self._store(finished)
                n_in_flight -= len(finished)

    def close(self, completed: bool) -> None:
        if completed:
            self._progress.total = self._progress.n
        self._progress.close()
        if "executor" in vars(self):
            self.executor.close()

    def _advance(self, plan: Plan) -> None:
        for runs in plan:
            missing = {run.key: run for run in runs if not self.ledger.is_done(run)}
            for key in self._copy_stored(missing):
                del missing[key]
            self._progress.total -= len(runs) - len(missing)  # the estimate counts real work only
            if any(run.trial.point.dataset in self.without_data for run in missing.values()):
                self._progress.total -= len(missing)
                return
            if missing:
                waiting = _Waiting(plan, len(missing))
                for key, run in missing.items():
                    if key not in self._waiting:
                        self._backlog.append(run)
                    self._waiting.setdefault(key, []).append(waiting)
                return

    def _copy_stored(self, missing: dict[str, Run]) -> list[str]:
        """Returns the keys of those that another study had."""
        copied, found = [], []
        for key, run in missing.items():
            if self.others and key not in self._waiting and (outcome := self.others.outcome(run)):
                copied.append(key)
                found.append((run, outcome))
            if len(found) == _STORED_AT_ONCE:
                self.ledger.record(found)
                found = []
        if found:
            self.ledger.record(found)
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
        config, objectives = trial.point.config, self.ledger.objectives
        job = Job(config, run.seed, trial.stream_key, trial.code, trial.origin, objectives)
        self.executor.submit(job, lambda outcome: self._finished.put((run, outcome)))

    def _store(self, finished: list[tuple[Run, Outcome]]) -> list[Plan]:
        """Returns the plans that waited only for these runs."""
        for _, outcome in finished:
            if outcome.refusal:
                raise UserError(outcome.refusal)
        self.ledger.record(finished)
        self.n_computed += len(finished)
        self._progress.total = max(self._progress.total, self.n_computed)
        self._progress.update(len(finished))
        ready = []
        for run, _ in finished:
            for waiting in self._waiting.pop(run.key):
                waiting.n_missing -= 1
                if waiting.n_missing == 0:
                    ready.append(waiting.plan)
        return ready
