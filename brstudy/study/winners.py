"""Finds each dataset's best learner, and trains it through the whole stream to be saved."""

import numpy as np

from brstudy.config.definition import Definition
from brstudy.evaluation.metrics import Part, metric_key
from brstudy.study.coordinator import Plan
from brstudy.study.describe import in_study_order, trial_entry
from brstudy.study.ledger import Ledger
from brstudy.study.manifest import Phase
from brstudy.study.picking import mark_winner
from brstudy.study.scoring import objective_values, scored
from brstudy.study.selection import standings
from brstudy.study.trials import Trial, TrialFactory

_ESTIMATED = ("accuracy", "log_loss")
# Without `score_pending`, the labels that come after the end would be hidden from the model too.
_WHOLE_STREAM = {"trainer.score_from": 0, "trainer.check_from": None, "trainer.score_pending": True}


def mark_winners(definition: Definition, ledger: Ledger) -> None:
    if definition.is_search and definition.study.incumbent:
        for ranked in _standings(definition, ledger):
            mark_winner(ranked, definition.study.incumbent, ledger)


def model_plans(definition: Definition, factory: TrialFactory, ledger: Ledger) -> list[Plan]:
    plans = []
    for winner, *_ in _standings(definition, ledger):
        point = winner.point.with_settings(_WHOLE_STREAM)
        trial = factory.trial(point, Phase.MODEL, range(winner.seeds[0], winner.seeds[0] + 1))
        trial.origin = {"study": definition.name, "scores": _estimates(winner, ledger)}
        ledger.trials.append(trial)
        plans.append(scored([trial], ledger))
    return plans


def _standings(definition: Definition, ledger: Ledger) -> list[list[Trial]]:
    trials = in_study_order(ledger.trials, definition)
    ranked = standings([trial_entry(trial) for trial in trials], definition.study.objectives)
    return [[trials[position] for position in positions] for positions in ranked.values()]


def _estimates(winner: Trial, ledger: Ledger) -> dict[str, float]:
    """Its scores as the report quotes them: on the checking part, if there is one."""
    part = Part.CHECK if winner.point.config["trainer"]["check_from"] else Part.ALL
    keys = [metric_key(name, part) for name in _ESTIMATED]
    values = objective_values(ledger.results(winner.runs), keys)
    return dict(zip(_ESTIMATED, np.nanmean(values, axis=0).tolist(), strict=True))
