"""A study's view of its experiment: what is stored, and what makes up today's definition."""

from collections import defaultdict
from collections.abc import Sequence

from brstudy.errors import FailureKind
from brstudy.evaluation.curves import Curves
from brstudy.execution.jobs import Outcome
from brstudy.study.records import (
    add_model,
    members_digest,
    run_record,
    stored_curves,
    superseded_tags,
    trial_record,
)
from brstudy.study.trials import Run, Trial
from brstudy.support.wall_time import now_ms
from brstudy.tracking.base import KEY, MEMBERS, PARENT, SUPERSEDED, Experiment, Record, StoredRun

MAX_HELD = 500  # in memory: unstored parents, and as many runs' curves


class Tracker:
    """Stores a study's runs, and a parent run for each of its trials.

    Parents are stored last, since the UI's first page holds only the newest hundred runs.
    """

    def __init__(self, experiment: Experiment, objectives: Sequence[str]) -> None:
        self.experiment = experiment
        self.objectives = objectives
        experiment.clean_up()
        self.stored: dict[str, StoredRun] = {}
        self._children: dict[str | None, list[str]] = defaultdict(list)  # by their parent's id
        for run in experiment.runs():
            if KEY in run.tags:
                self._keep(run)
                self._children[run.tags.get(PARENT)].append(run.run_id)
        self.tried: set[str] = set()  # the keys of the runs that this process has stored
        self.trials: list[Trial] = []
        self._new_parents: dict[str, Record] = {}
        self._fresh_curves: dict[str, Curves] = {}  # so that they need not be fetched again

    def is_done(self, run: Run) -> bool:
        """Tell whether the run is stored and needs no new try.

        A divergence would repeat itself, but any other failure gets a new try at each start.
        """
        key = run.key
        stored = self.stored.get(key)
        if stored is None:
            return False
        failure = stored.failure
        return failure is None or failure.kind == FailureKind.DIVERGED or key in self.tried

    def results(self, runs: list[Run]) -> list[StoredRun]:
        return [self.stored[run.key] for run in runs]

    def has_failed(self, trial: Trial) -> bool:
        return any(run.failure for run in self.results(trial.runs))

    def record(self, finished: Sequence[tuple[Run, Outcome]]) -> None:
        self._add([self._run_record(run, outcome) for run, outcome in finished])
        for run, outcome in finished:
            self.tried.add(run.key)
            if outcome.curves and len(self._fresh_curves) < MAX_HELD:
                self._fresh_curves[self.stored[run.key].run_id] = outcome.curves

    def withdraw(self, trial: Trial) -> None:
        """Take out a trial that was planned, and is not needed after all."""
        self.trials = [each for each in self.trials if each is not trial]

    def close(self, trial: Trial) -> None:
        """Put the trial's runs under a parent with their means."""
        runs = self.results(trial.runs)
        parent = self.stored.get(trial.parent_key)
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
        parent_keys = [trial.parent_key for trial in trials]
        parents = [self.stored[key].run_id for key in parent_keys if key in self.stored]
        self.experiment.bring_forward(list(dict.fromkeys(parents)))
        current = set(parent_keys)
        current |= {run.key for trial in trials for run in trial.runs}
        changes = {}
        for key, run in self.stored.items():
            tags = superseded_tags(run, key in current)
            if tags[SUPERSEDED] != run.tags.get(SUPERSEDED):
                changes[run.run_id] = tags
        self.experiment.retag(changes)
        self.experiment.clean_up()  # a request that was repeated may have made a second run

    def _run_record(self, run: Run, outcome: Outcome) -> Record:
        record = run_record(run, outcome, self.objectives, self.experiment.most_points)
        if outcome.model:
            winners_key = run.trial.held_out_run_key
            winner = next(trial for trial in self.trials if trial.runs[0].key == winners_key)
            add_model(record, outcome.model, run.trial, winner)
        return record

    def _curves(self, run_id: str) -> list[Curves]:
        fresh = self._fresh_curves.pop(run_id, None)
        return [fresh] if fresh else stored_curves(self.experiment, [run_id])

    def _store_parents(self) -> None:
        records = list(self._new_parents.values())
        self._new_parents = {}
        for start, record in enumerate(reversed(records), now_ms()):
            record.start_ms = start
            record.end_ms += start  # until now it held the duration
        self._add(records)

    def _add(self, records: list[Record]) -> None:
        for run in self.experiment.add(records):
            self._keep(run)

    def _keep(self, run: StoredRun) -> None:
        """Remember a stored run, and delete the failed run or outdated parent that it replaces."""
        if older := self.stored.get(run.tags[KEY]):
            self.experiment.delete(older.run_id)
        self.stored[run.tags[KEY]] = run
