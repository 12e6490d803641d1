"""One search: tune on what may be seen, then score the winner and the defaults on the rest."""

import time
from collections.abc import Iterator
from dataclasses import asdict

import optuna

from brstudy.config.definition import Definition
from brstudy.config.expand import Sweep
from brstudy.config.options import MAX_SEEDS
from brstudy.config.points import Point
from brstudy.errors import UserError
from brstudy.evaluation.metrics import directions, merit
from brstudy.evaluation.rungs import rung_samples
from brstudy.study import budget
from brstudy.study.coordinator import Plan, SubPlans
from brstudy.study.halving import RUNG_SHARES, Halving, n_survivors
from brstudy.study.manifest import Phase, TrialState
from brstudy.study.progress import UpcomingRuns
from brstudy.study.proposals import Proposals
from brstudy.study.pruning import SeedPruning, TrialEvaluator
from brstudy.study.scoring import score_trials
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial, TrialFactory
from brstudy.support.fingerprint import digest
from brstudy.support.settings import Settings
from brstudy.tracking.optuna_store import OptunaStore

_MIRRORED_EVERY = 20  # seconds; each change of a trial's state rewrites Optuna's study
_HALVED_SHARE = 0.4  # of the stream, that a trial runs on average


class Search:
    def __init__(
        self,
        definition: Definition,
        sweep: Sweep,
        factory: TrialFactory,
        time_budget: budget.TimeBudget,
    ) -> None:
        self.study = definition.study
        self.space = sweep.space
        self.factory = factory
        self.base = sweep.base
        self.time_budget = time_budget
        seed = definition.top.seed
        stream = factory.stream(sweep.base)
        trainer = sweep.base.trainer
        n_samples = trainer.length(stream)
        n_trials = budget.n_trials(self.study, n_samples) if self.space else 0
        self.seeds = range(seed, seed + budget.n_seeds(self.study, n_samples))
        self.fresh_seeds = range(self.seeds.start + MAX_SEEDS, self.seeds.stop + MAX_SEEDS)
        self.tuning, self.held_out = self._split(stream.recorded, trainer.score_from, n_samples)
        self.default = factory.trial(self.held_out, Phase.DEFAULT, self.fresh_seeds)
        self.known_trials = [self.default]
        obstacle = self._why_not_to_tune() if stream.recorded else None
        self.untuned = obstacle if n_trials else None
        if obstacle:
            n_trials = 0
            self.tuning = self.held_out

        self.proposals = Proposals(self.study, sweep, seed, n_trials)
        self.n_trials = self.proposals.n_trials
        self.tuning_default = factory.trial(self.tuning, Phase.TUNING, self.seeds)
        rules = ("objectives", "sampler", "pruner", "batch_size", "shared")
        space = {key: asdict(values) for key, values in self.space.items()}
        own_rules = [getattr(self.study, rule) for rule in rules]
        self.key = digest(self.tuning_default.key, space, seed, own_rules)[:12]
        self.study_name = definition.name
        self.name = f"{definition.name}/{sweep.base.dataset}/{sweep.base.model}/{self.key}"
        self._evaluator: TrialEvaluator | None = None
        self._is_tuning = self.n_trials > 0

    @property
    def trials(self) -> list[Trial]:
        """The tuning trials that have been started so far."""
        return self._evaluator.trials if self._evaluator else []

    def plans(self, tracker: Tracker, optuna_store: OptunaStore) -> list[Plan]:
        return [score_trials([self.default], tracker), self.tuning_plan(tracker, optuna_store)]

    def upcoming(self) -> Iterator[UpcomingRuns]:
        if not self._is_tuning:
            return
        n_left = self.n_trials - len(self.trials)
        n_seeds = len(self.seeds)
        if self.study.pruner == "halving":
            yield UpcomingRuns(self.tuning_default, n_left, _HALVED_SHARE)
            yield UpcomingRuns(self.tuning_default, n_survivors(self.n_trials) * (n_seeds - 1))
        else:
            yield UpcomingRuns(self.tuning_default, n_left * n_seeds)
        yield UpcomingRuns(self.default, n_seeds)

    def tuning_plan(self, tracker: Tracker, optuna_store: OptunaStore) -> Plan:
        if not self.n_trials:
            return
        evaluator = self._new_evaluator(tracker)
        self._evaluator = evaluator
        yield from self._run_trials(evaluator, tracker, optuna_store)
        yield from evaluator.conclude()
        self._is_tuning = False
        finals = []
        complete = [trial for trial in self.trials if trial.state == TrialState.COMPLETE]
        if complete:
            objectives = self.study.objectives
            winner = max(complete, key=lambda trial: merit(trial.values or [], objectives))
            finals.append(self.held_out_trial(winner, Phase.TUNED))
        tracker.trials += finals
        # In this order, the workers are busy while Optuna's database is written.
        yield SubPlans([score_trials(finals, tracker), self._mirror(evaluator, optuna_store)])

    def held_out_trial(self, chosen: Trial, phase: Phase) -> Trial:
        point = self.held_out.varied(chosen.point.params)
        return self.factory.trial(point, phase, self.fresh_seeds, number=chosen.number)

    def _split(self, recorded: bool, start: int, stop: int) -> tuple[Point, Point]:
        """Return the point for tuning and the held-out one.

        Only a recorded stream is cut in two, since a generated one is new with each seed.
        """
        tuning: Settings = {"trainer.check_from": None}  # a trial is scored as a whole
        held_out: Settings = {}
        if recorded:
            cut = start + int((stop - start) * self.study.tuning_fraction)
            if cut == start:
                raise UserError(f"{stop} samples are too few to split for tuning.")
            tuning |= {"trainer.max_samples": cut, "trainer.score_pending": False}
            held_out["trainer.score_from"] = cut
            start = cut
        if self.study.check_fraction:
            n_checked = int((stop - start) * self.study.check_fraction)
            if n_checked == 0:
                raise UserError(f"{stop} samples are too few to split for a choice and its check.")
            held_out["trainer.check_from"] = stop - n_checked
        return self.base.with_settings(tuning), self.base.with_settings(held_out)

    def _why_not_to_tune(self) -> str | None:
        stream = self.factory.visible_stream(self.tuning)[0]
        trainer = self.tuning.trainer
        part = f"the first {trainer.max_samples:,} samples, on which it would tune"
        if trainer.known_by_end(stream)[trainer.score_from :].sum() < 2:
            return f"no label comes in time within {part}"
        if not stream.has_varied_labels:
            return f"only one class occurs in {part}"
        return None

    def _new_evaluator(self, tracker: Tracker) -> TrialEvaluator:
        arguments = self.study, self.space, self.seeds, tracker
        if self.study.pruner == "halving":
            trainer = self.tuning.trainer
            places = rung_samples(self.tuning_default.stream, trainer, RUNG_SHARES)
            return Halving(*arguments, places)
        if self.study.pruner in ("none", None):
            return TrialEvaluator(*arguments)
        return SeedPruning(*arguments)

    def _run_trials(
        self, evaluator: TrialEvaluator, tracker: Tracker, optuna_store: OptunaStore
    ) -> Plan:
        """Propose and evaluate one batch of trials after another.

        Each start of the study runs at least one new batch, however short its time budget.
        """
        self.proposals.open(tracker.experiment, self.key)
        has_progressed = False
        mirrored_at = time.monotonic()
        for start in range(0, self.n_trials, self.study.batch_size):
            proposed = self.proposals.batch(start, lambda: self._past(evaluator))
            batch = [
                self.factory.trial(self.tuning.varied(params), Phase.TUNING, self.seeds, number)
                for number, params in enumerate(proposed, start)
            ]
            evaluator.prepare(batch)
            if not all(run.key in tracker.stored for run in evaluator.first_runs(batch)):
                if has_progressed and self.time_budget.cuts_short():
                    return
                has_progressed = True
            tracker.trials += batch
            yield from evaluator.evaluate(batch)
            if time.monotonic() > mirrored_at + _MIRRORED_EVERY:
                yield from self._mirror(evaluator, optuna_store)
                mirrored_at = time.monotonic()

    def _past(self, evaluator: TrialEvaluator) -> optuna.Study:
        trials = evaluator.for_sampler()
        for trial, proposal in zip(trials, self.proposals.made, strict=True):
            trial.system_attrs = proposal["kept"].get("system_attrs", {})
        return evaluator.past(trials)

    def _mirror(self, evaluator: TrialEvaluator, optuna_store: OptunaStore) -> Plan:
        """Return a plan that copies the trials to Optuna's database, for its dashboard."""
        own_directions = directions(self.study.objectives)
        optuna_store.mirror(self.name, own_directions, evaluator.for_dashboard())
        yield []
