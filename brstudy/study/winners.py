"""Finds each dataset's best learner, and trains it through the whole stream to be saved."""

import numpy as np

from brstudy.config.definition import Definition
from brstudy.evaluation.metrics import estimate_keys
from brstudy.evaluation.trainer import WHOLE_STREAM
from brstudy.study.coordinator import Plan
from brstudy.study.describe import in_study_order, trial_entry
from brstudy.study.ledger import Ledger
from brstudy.study.manifest import Phase
from brstudy.study.picking import mark_winner
from brstudy.study.scoring import objective_values, scored
from brstudy.study.selection import standings
from brstudy.study.trials import Trial, TrialFactory
from brstudy.support.dotted import dotted


def expect_to_win(trial: Trial, study_name: str) -> None:
    """Its held-out run then brings its model along, which spares a second pass over the stream.

    With several seeds it cannot, since the model states their mean scores.
    """
    if len(trial.seeds) == 1 and trial.point.trainer.score_pending:
        trial.may_win = study_name


def mark_winners(definition: Definition, ledger: Ledger) -> None:
    if definition.is_search and definition.study.incumbent:
        for ranked in _standings(definition, ledger):
            mark_winner(ranked, definition.study.incumbent, ledger)


def model_plans(definition: Definition, factory: TrialFactory, ledger: Ledger) -> list[Plan]:
    plans = []
    for winner, *_ in _standings(definition, ledger):
        point = winner.point.with_settings(dotted({"trainer": WHOLE_STREAM}))
        trial = factory.trial(point, Phase.MODEL, range(winner.seeds[0], winner.seeds[0] + 1))
        trial.origin = {"study": definition.name, "scores": _estimates(winner, ledger)}
        trial.repeats = winner.runs[0].key
        ledger.trials.append(trial)
        plans.append(scored([trial], ledger))
    return plans


def _standings(definition: Definition, ledger: Ledger) -> list[list[Trial]]:
    trials = in_study_order(ledger.trials, definition)
    ranked = standings([trial_entry(trial) for trial in trials], definition.study.objectives)
    return [[trials[position] for position in positions] for positions in ranked.values()]


def _estimates(winner: Trial, ledger: Ledger) -> dict[str, float]:
    """Its scores as the report quotes them: on the checking part, if there is one."""
    keys = estimate_keys(is_checked=bool(winner.point.trainer.check_from))
    values = objective_values(ledger.results(winner.runs), list(keys.values()))
    return dict(zip(keys, np.nanmean(values, axis=0).tolist(), strict=True))
