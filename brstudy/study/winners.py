"""Trains each dataset's best learner through the whole stream, to be kept as a model."""

import numpy as np

from brstudy.config.definition import Definition
from brstudy.evaluation.metrics import Part, metric_key
from brstudy.study.coordinator import Plan
from brstudy.study.describe import in_study_order, trial_entry
from brstudy.study.ledger import Ledger
from brstudy.study.manifest import Phase
from brstudy.study.scoring import finish, objective_values
from brstudy.study.selection import standings
from brstudy.study.trials import Trial, TrialFactory

_ESTIMATED = ("accuracy", "log_loss")
# Without `score_pending`, the labels that come after the end would be hidden from the model too.
_WHOLE_STREAM = {"trainer.score_from": 0, "trainer.check_from": None, "trainer.score_pending": True}


def model_plans(definition: Definition, factory: TrialFactory, ledger: Ledger) -> list[Plan]:
    objectives = definition.study.objectives

    def plan(winner: Trial) -> Plan:
        point = winner.point.with_settings(_WHOLE_STREAM)
        trial = factory.trial(point, Phase.MODEL, range(winner.seeds[0], winner.seeds[0] + 1))
        trial.origin = {"study": definition.name, "scores": _estimates(winner, ledger)}
        ledger.trials.append(trial)
        yield trial.runs
        finish(trial, ledger, objectives)

    trials = in_study_order(ledger.trials, definition)
    ranked = standings([trial_entry(trial) for trial in trials], objectives)
    return [plan(trials[positions[0]]) for positions in ranked.values()]


def _estimates(winner: Trial, ledger: Ledger) -> dict[str, float]:
    """Its scores as the report quotes them: on the checking part, if there is one."""
    part = Part.CHECK if winner.point.config["trainer"]["check_from"] else Part.ALL
    keys = [metric_key(name, part) for name in _ESTIMATED]
    values = objective_values(ledger.results(winner.runs), keys)
    return dict(zip(_ESTIMATED, np.nanmean(values, axis=0).tolist(), strict=True))
