"""Trains each dataset's best learner through the whole stream, to be kept as a model."""

from brstudy.config.definition import Definition
from brstudy.study.coordinator import Plan
from brstudy.study.describe import in_study_order, trial_entry
from brstudy.study.ledger import Ledger
from brstudy.study.manifest import Phase
from brstudy.study.scoring import finish
from brstudy.study.selection import standings
from brstudy.study.trials import Trial, TrialFactory


def model_plans(definition: Definition, factory: TrialFactory, ledger: Ledger) -> list[Plan]:
    objectives = definition.study.objectives

    def plan(winner: Trial) -> Plan:
        point = winner.point.with_settings({"trainer.score_from": 0, "trainer.check_from": None})
        trial = factory.trial(point, Phase.MODEL, range(winner.seeds[0], winner.seeds[0] + 1))
        ledger.trials.append(trial)
        yield trial.runs
        finish(trial, ledger, objectives)

    trials = in_study_order(ledger.trials, definition)
    ranked = standings([trial_entry(trial) for trial in trials], objectives)
    return [plan(trials[positions[0]]) for positions in ranked.values()]
