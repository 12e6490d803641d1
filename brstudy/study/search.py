"""One search: tune on what may be seen, then score the winner and the defaults on the rest.

Trials are proposed in batches, each from the finished batches alone and by a sampler seeded with
the trial's number. So the trials do not depend on the workers or on interruptions. Proposals are
stored, so that more seeds or more trials add to a search and do not redirect it.
"""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial

from brstudy.config.definition import Definition
from brstudy.config.expand import Cell
from brstudy.config.options import MAX_SEEDS
from brstudy.config.points import Point
from brstudy.config.ranges import distributions
from brstudy.errors import UserError
from brstudy.evaluation.metrics import directions, merit
from brstudy.evaluation.protocol import Protocol
from brstudy.study import budget
from brstudy.study.coordinator import Plan
from brstudy.study.ledger import Ledger
from brstudy.study.manifest import Phase, TrialState
from brstudy.study.samplers import first_seed, fixed_sequence, frozen, new_pruner, new_sampler
from brstudy.study.scoring import finish, objective_values
from brstudy.study.trials import Trial, TrialFactory
from brstudy.support.fingerprint import digest
from brstudy.tracking.optuna_store import OptunaStore


class Search:
    def __init__(self, definition: Definition, cell: Cell, factory: TrialFactory) -> None:
        self.study, self.space, self.factory = definition.study, cell.space, factory
        self.seed, self.base = definition.top.seed, cell.base
        self.directions = directions(self.study.objectives)
        stream, protocol = factory.stream(cell.base), Protocol(**cell.base.config["trainer"])
        n_samples = protocol.length(stream)
        self.n_trials = budget.n_trials(self.study, n_samples) if self.space else 0
        self.seeds = range(self.seed, self.seed + budget.n_seeds(self.study, n_samples))
        self.fresh_seeds = range(self.seeds.start + MAX_SEEDS, self.seeds.stop + MAX_SEEDS)
        self.tuning, self.held_out = self._split(stream.recorded, protocol.score_from, n_samples)
        self.known_trials = [factory.trial(self.held_out, Phase.DEFAULT, self.fresh_seeds)]
        self.untuned = self._why_not_to_tune() if stream.recorded and self.n_trials else None
        if self.untuned:
            self.n_trials, self.tuning = 0, self.held_out

        sampler = self.study.sampler
        self.sampler_seed, self.sequence = first_seed(sampler, self.seed), None
        if self.n_trials:
            new_sampler(sampler, 0, self.space)
            self.sequence = fixed_sequence(sampler, self.sampler_seed, self.space, self.n_trials)
            self.n_trials = len(self.sequence) if self.sequence else self.n_trials
        rules = ("objectives", "sampler", "pruner", "batch_size")
        data = factory.trial(self.tuning, Phase.TUNING, self.seeds).key
        space = {key: asdict(values) for key, values in self.space.items()}
        self.key = digest(data, space, self.seed, [getattr(self.study, r) for r in rules])[:12]
        self.name = f"{definition.name}/{cell.base.dataset}/{cell.base.model}/{self.key}"
        self.history: list[FrozenTrial] = []

    @property
    def n_runs(self) -> int:
        """At most: the trials, the winner and the defaults."""
        return (self.n_trials + 2 if self.n_trials else 1) * len(self.seeds)

    def plans(self, ledger: Ledger, optuna_store: OptunaStore) -> list[Plan]:
        return [self._plan(ledger, optuna_store)]

    def _split(self, recorded: bool, start: int, stop: int) -> tuple[Point, Point]:
        """The points for tuning and for scoring. A generated stream is new with each seed."""
        tuning, held_out = {}, {}
        if recorded:
            cut = start + int((stop - start) * self.study.tuning_fraction)
            if cut == start:
                raise UserError(f"{stop} samples are too few to split for tuning.")
            tuning = {"trainer.max_samples": cut, "trainer.score_pending": False}
            held_out["trainer.score_from"] = start = cut
        if self.study.check_fraction:
            n_checked = int((stop - start) * self.study.check_fraction)
            if n_checked == 0:
                raise UserError(f"{stop} samples are too few to split for a choice and its check.")
            held_out["trainer.check_from"] = stop - n_checked
        return self.base.with_settings(tuning), self.base.with_settings(held_out)

    def _why_not_to_tune(self) -> str | None:
        stream = self.factory.visible_stream(self.tuning)[0]
        protocol = Protocol(**self.tuning.config["trainer"])
        part = f"the first {protocol.max_samples:,} samples, on which it would tune"
        if protocol.known_by_end(stream)[protocol.score_from :].sum() < 2:
            return f"no label comes in time within {part}"
        if stream.n_classes_present < 2:
            return f"only one class occurs in {part}"
        return None

    def _plan(self, ledger: Ledger, optuna_store: OptunaStore) -> Plan:
        finals, trials = list(self.known_trials), []
        document = ledger.experiment.read_json(f"search-{self.key}.json")
        proposals = document["proposals"] if document else []
        if self.sequence:
            proposals = [{"params": params, "kept": {}} for params in self.sequence]
        n_trials = self.n_trials
        for start in range(0, n_trials, self.study.batch_size):
            if start >= len(proposals):
                proposals += self._propose(start)
                ledger.experiment.write_json(f"search-{self.key}.json", {"proposals": proposals})
            batch = [
                self.factory.trial(
                    self.tuning.varied(each["params"]), Phase.TUNING, self.seeds, number=n
                )
                for n, each in enumerate(proposals[start:n_trials][: self.study.batch_size], start)
            ]
            trials += batch
            ledger.trials += batch
            yield from self._evaluate(batch, ledger)
            for number, trial in enumerate(batch, start):
                finish(trial, ledger, self.study.objectives, all_seeds=True)
                extras = {"intermediate_values": self._steps(trial, ledger)}
                self.history.append(
                    frozen(trial, self.space, **extras, **proposals[number]["kept"])
                )
            optuna_store.mirror(self.name, self.directions, self.history)

        if complete := [trial for trial in trials if trial.state == TrialState.COMPLETE]:
            winner = max(
                complete, key=lambda trial: merit(trial.values or [], self.study.objectives)
            )
            point = self.held_out.varied(winner.point.params)
            finals.append(
                self.factory.trial(point, Phase.TUNED, self.fresh_seeds, number=winner.number)
            )
            ledger.trials.append(finals[-1])
        yield [run for trial in finals for run in trial.runs]
        for trial in finals:
            finish(trial, ledger, self.study.objectives)

    def _past(self) -> optuna.Study:
        study = optuna.create_study(directions=self.directions)  # type: ignore[arg-type]
        study.add_trials(self.history)
        return study

    def _propose(self, start: int) -> list[dict[str, Any]]:
        study, proposals = self._past(), []
        defaults = {key: self.base.default(key) for key in self.space}
        if start == 0 and all(defaults[key] in self.space[key] for key in defaults):
            study.enqueue_trial(defaults)  # so that tuning never picks worse than it started with
        for number in range(start, start + self.study.batch_size):
            seed = int(np.random.SeedSequence([self.sampler_seed, number]).generate_state(1)[0])
            study.sampler = new_sampler(self.study.sampler, seed, self.space)
            try:
                params = study.ask(distributions(self.space)).params
            except (ImportError, ValueError) as error:
                raise UserError(f"study.sampler cannot propose a trial: {error}") from None
            notes = study.get_trials(deepcopy=False)[-1].system_attrs  # some samplers need theirs
            proposals.append({"params": params, "kept": {"system_attrs": notes}})
        return proposals

    def _evaluate(self, batch: list[Trial], ledger: Ledger) -> Plan:
        if self.study.pruner in ("none", None):
            yield [run for trial in batch for run in trial.runs]
            return
        past, pruner, alive = self._past(), new_pruner(self.study.pruner), batch
        for n_done in range(1, len(self.seeds) + 1):
            yield [trial.runs[n_done - 1] for trial in alive]
            if n_done == len(self.seeds):
                return
            for trial in alive:
                steps = self._steps(replace(trial, seeds=trial.seeds[:n_done]), ledger)
                running = optuna.trial.TrialState.RUNNING
                partial = optuna.trial.create_trial(state=running, intermediate_values=steps)
                if len(steps) == n_done and pruner.prune(past, partial):
                    trial.state, trial.seeds = TrialState.PRUNED, trial.seeds[:n_done]
            alive = [trial for trial in alive if trial.state != TrialState.PRUNED]

    def _steps(self, trial: Trial, ledger: Ledger) -> dict[int, float]:
        """What the pruner compares: each seed's score for Wilcoxon's, else the running mean."""
        scores = objective_values(ledger.results(trial.runs), self.study.objectives)[:, 0]
        if self.study.pruner != "wilcoxon":
            scores = np.cumsum(scores) / np.arange(1, len(scores) + 1)
        return {step: score for step, score in enumerate(scores.tolist()) if not math.isnan(score)}
