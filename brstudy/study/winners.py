"""Finds each dataset's best learner, and trains it through the whole stream to be saved."""

import numpy as np

from brstudy.config.definition import Definition
from brstudy.evaluation.metrics import estimate_keys
from brstudy.evaluation.trainer import WHOLE_STREAM
from brstudy.study.coordinator import Plan
from brstudy.study.describe import in_study_order, trial_entry
from brstudy.study.manifest import Phase
from brstudy.study.picking import mark_winner
from brstudy.study.scoring import objective_values, score_trials
from brstudy.study.selection import standings
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial, TrialFactory
from brstudy.support.dotted import dotted


def expect_to_win(trial: Trial, study_name: str) -> None:
    """Have the trial's held-out run return its model too, which spares a second pass if it wins.

    With several seeds it cannot, since the model states their mean scores.
    """
    if len(trial.seeds) == 1 and trial.point.trainer.score_pending:
        trial.may_win = study_name


def mark_winners(definition: Definition, tracker: Tracker) -> None:
    if definition.is_search and definition.study.incumbent:
        for ranked in _standings(definition, tracker):
            mark_winner(ranked, definition.study.incumbent, tracker)


def model_plans(definition: Definition, factory: TrialFactory, tracker: Tracker) -> list[Plan]:
    plans = []
    for winner, *_ in _standings(definition, tracker):
        point = winner.point.with_settings(dotted({"trainer": WHOLE_STREAM}))
        trial = factory.trial(point, Phase.MODEL, range(winner.seeds[0], winner.seeds[0] + 1))
        trial.origin = {"study": definition.name, "scores": _estimates(winner, tracker)}
        if definition.study.race:
            trial.origin["objective"] = definition.study.objectives[0]
        trial.held_out_run_key = winner.runs[0].key
        tracker.trials.append(trial)
        plans.append(score_trials([trial], tracker))
    return plans


def _standings(definition: Definition, tracker: Tracker) -> list[list[Trial]]:
    trials = in_study_order(tracker.trials, definition)
    ranked = standings([trial_entry(trial) for trial in trials], definition.study.objectives)
    return [[trials[position] for position in positions] for positions in ranked.values()]


def _estimates(winner: Trial, tracker: Tracker) -> dict[str, float]:
    """Return its scores as the report quotes them, which is on any checking part."""
    is_checked = bool(winner.point.trainer.check_from)
    keys = estimate_keys(winner.task.target, is_checked)
    values = objective_values(tracker.results(winner.runs), list(keys.values()))
    return dict(zip(keys, np.nanmean(values, axis=0).tolist(), strict=True))
