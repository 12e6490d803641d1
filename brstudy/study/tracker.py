"""A study's view of its experiment: what is stored, and what makes up today's definition."""

from collections import defaultdict
from collections.abc import Sequence

from brstudy.errors import FailureKind
from brstudy.evaluation.curves import Curves
from brstudy.execution.jobs import Outcome
from brstudy.study.records import (
    members_digest,
    run_record,
    standing_tags,
    stored_curves,
    trial_record,
)
from brstudy.study.trials import Run, Trial
from brstudy.support.wall_time import now_ms
from brstudy.tracking.base import KEY, MEMBERS, PARENT, SUPERSEDED, Experiment, Record, StoredRun

MAX_HELD = 500  # parents, and likewise the curves of runs


class Tracker:
    """Parents are stored last, since the UI's first page holds only the newest hundred runs."""

    def __init__(self, experiment: Experiment, objectives: Sequence[str]) -> None:
        self.experiment, self.objectives = experiment, objectives
        experiment.clean_up()
        self.stored: dict[str, StoredRun] = {}
        self._children: dict[str | None, list[str]] = defaultdict(list)  # by their parent's id
        for run in experiment.runs():
            if KEY in run.tags:
                self._keep(run)
                self._children[run.tags.get(PARENT)].append(run.run_id)
        self.tried: set[str] = set()  # by this process
        self.trials: list[Trial] = []
        self._new_parents: dict[str, Record] = {}
        self._fresh_curves: dict[str, Curves] = {}  # so that they need not be fetched again

    def is_done(self, run: Run) -> bool:
        """A divergence would repeat itself; any other failure gets a new try at each start."""
        stored = self.stored.get(key := run.key)
        if stored is None:
            return False
        failure = stored.failure
        return failure is None or failure.kind == FailureKind.DIVERGED or key in self.tried

    def results(self, runs: list[Run]) -> list[StoredRun]:
        return [self.stored[run.key] for run in runs]

    def has_failed(self, trial: Trial) -> bool:
        return any(run.failure for run in self.results(trial.runs))

    def record(self, finished: Sequence[tuple[Run, Outcome]]) -> None:
        most_points = self.experiment.most_points
        self._add([run_record(*both, self.objectives, most_points) for both in finished])
        for run, outcome in finished:
            self.tried.add(run.key)
            if outcome.curves and len(self._fresh_curves) < MAX_HELD:
                self._fresh_curves[self.stored[run.key].run_id] = outcome.curves

    def withdraw(self, trial: Trial) -> None:
        """It was planned, and is not needed after all."""
        self.trials = [each for each in self.trials if each is not trial]

    def close(self, trial: Trial) -> None:
        """Put the trial's runs under a parent with their means."""
        runs, parent = self.results(trial.runs), self.stored.get(trial.parent_key)
        if parent and parent.tags.get(MEMBERS) == members_digest(runs, self.objectives):
            return
        curves = [each for run in runs for each in self._curves(run.run_id)]
        record = trial_record(trial, runs, curves, self.objectives)
        if parent:  # with fewer seeds than before, the others must not lose their place in the UI
            record.children = [*{*record.children, *self._children[parent.run_id]}]
        self._new_parents[trial.parent_key] = record
        if len(self._new_parents) >= MAX_HELD:
            self._store_parents()

    def present(self, trials: Sequence[Trial]) -> None:
        """Make the UI open on these trials, and mark all other runs as superseded."""
        self._store_parents()
        parents = [self.stored[t.parent_key].run_id for t in trials if t.parent_key in self.stored]
        self.experiment.bring_forward(list(dict.fromkeys(parents)))
        current = {trial.parent_key for trial in trials}
        current |= {run.key for trial in trials for run in trial.runs}
        changes = {}
        for key, run in self.stored.items():
            tags = standing_tags(run, key in current)
            if tags[SUPERSEDED] != run.tags.get(SUPERSEDED):
                changes[run.run_id] = tags
        self.experiment.retag(changes)
        self.experiment.clean_up()  # a request that was repeated may have made a second run

    def _curves(self, run_id: str) -> list[Curves]:
        fresh = self._fresh_curves.pop(run_id, None)
        return [fresh] if fresh else stored_curves(self.experiment, [run_id])

    def _store_parents(self) -> None:
        records, self._new_parents = list(self._new_parents.values()), {}
        for start, record in enumerate(reversed(records), now_ms()):
            record.start_ms, record.end_ms = start, start + record.end_ms
        self._add(records)

    def _add(self, records: list[Record]) -> None:
        for run in self.experiment.add(records):
            self._keep(run)

    def _keep(self, run: StoredRun) -> None:
        """A newer run of the same identity replaces a failed run or an outgrown parent."""
        if older := self.stored.get(run.tags[KEY]):
            self.experiment.delete(older.run_id)
        self.stored[run.tags[KEY]] = run
