"""A study's view of its experiment: what is stored, and what makes up today's definition."""

from brstudy.errors import FailureKind
from brstudy.execution.jobs import Outcome
from brstudy.study.records import run_record, stored_curves, trial_record
from brstudy.study.trials import Run, Trial
from brstudy.support.fingerprint import digest
from brstudy.tracking.base import KEY, MEMBERS, PARENT, Experiment, Record, StoredRun


class Ledger:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        experiment.clean_up()
        self.stored: dict[str, StoredRun] = {}
        for run in experiment.runs():
            if KEY in run.tags:
                self._keep(run)
        self.tried: set[str] = set()  # by this process
        self.trials: list[Trial] = []

    def is_done(self, run: Run) -> bool:
        """A divergence would repeat itself; any other failure gets a new try at each start."""
        stored = self.stored.get(key := run.key)
        if stored is None:
            return False
        failure = stored.failure
        return failure is None or failure.kind == FailureKind.DIVERGED or key in self.tried

    def results(self, runs: list[Run]) -> list[StoredRun]:
        return [self.stored[run.key] for run in runs]

    def record(self, run: Run, outcome: Outcome) -> None:
        self._add(run_record(run, outcome))
        self.tried.add(run.key)

    def close(self, trial: Trial) -> None:
        """Put the trial's runs under a parent with their means."""
        runs = self.results(trial.runs)
        ids, parent = [run.run_id for run in runs], self.stored.get(trial.parent_key)
        if parent and parent.tags.get(MEMBERS) == digest(ids):
            return
        record = trial_record(trial, digest(ids), runs, stored_curves(self.experiment, ids))
        if parent:  # with fewer seeds than before, the others must not lose their place in the UI
            ids += [r.run_id for r in self.stored.values() if r.tags.get(PARENT) == parent.run_id]
        self._add(record, ids)

    def _add(self, record: Record, children: list[str] | None = None) -> None:
        self._keep(self.experiment.add(record, children or []))

    def _keep(self, run: StoredRun) -> None:
        """A newer run of the same identity replaces a failed run or an outgrown parent."""
        if older := self.stored.get(run.tags[KEY]):
            self.experiment.delete(older.run_id)
        self.stored[run.tags[KEY]] = run
