"""Picks a dataset's winner where the best score is not reason enough.

The best of many learners is often the luckiest, and history is a cost in service.
"""

import math
from collections.abc import Sequence

from brstudy.evaluation.metrics import Part
from brstudy.evaluation.task import Unit
from brstudy.learners.base import Inputs
from brstudy.study.manifest import Phase, Pick
from brstudy.study.margins import Margins
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial

# How far behind a simpler learner may be and still count as level. An interval alone would not do:
# on a short stream it also holds losses that matter.
_TOLERANCES = {Unit.SHARE: 0.002, Unit.LOSS: 0.001}
_RELATIVE_TOLERANCE = 0.01  # for a score that is not a share, if this allows more


def mark_winner(ranked: Sequence[Trial], incumbent_name: str, tracker: Tracker) -> None:
    """Set the winner's `pick`. `ranked` are one dataset's held-out trials, the best score first."""
    is_checked = ranked[0].point.trainer.check_from
    margins = Margins(tracker, Part.CHOICE if is_checked else Part.ALL)
    defaults = [trial for trial in ranked if trial.phase == Phase.DEFAULT]
    incumbent = next((trial for trial in defaults if trial.point.model == incumbent_name), None)
    eligible = list(ranked)
    pick = Pick.BEST
    if incumbent:
        eligible = [trial for trial in ranked if _is_clearly_better(trial, incumbent, margins)]
        if not eligible:
            same_class = [trial for trial in defaults if trial.learner == incumbent.learner]
            eligible = [incumbent, *same_class]
            pick = Pick.INCUMBENT
    winner = eligible[0]
    if pick == Pick.BEST:
        for trial in eligible[1:]:  # a wild label may have set their order
            margin = margins.without_wild_label(trial, winner)
            if margin and margin.mean > 0:
                winner = trial
    if winner.inputs == Inputs.HISTORY:
        for trial in eligible:
            if trial.inputs == Inputs.ROW and _is_level(trial, winner, margins):
                winner = trial
                pick = Pick.SIMPLER
                break
    winner.pick = pick


def _is_clearly_better(own: Trial, rival: Trial, margins: Margins) -> bool:
    """Tell whether the margin's interval lies above zero.

    One seed gives a size or a speed no interval, and then the margin itself decides.
    """
    margin = margins.telling(own, rival)
    return (margin.mean if math.isnan(margin.low) else margin.low) > 0


def _is_level(own: Trial, rival: Trial, margins: Margins) -> bool:
    """Tell whether `own` is near, also without the heaviest stretch, which can make all tie."""
    is_near = margins.between(own, rival).mean >= -_tolerance(margins.merit(rival), margins)
    if rests := margins.without_heaviest_stretch(own, rival):
        is_near &= rests[0] - rests[1] >= -_tolerance(rests[1], margins)
    return is_near and not _is_clearly_better(rival, own, margins)


def _tolerance(merit: float, margins: Margins) -> float:
    tolerance = _TOLERANCES.get(margins.metric.unit, 0)
    if margins.metric.unit != Unit.SHARE:
        # A loss is perfect at 0, and R² at 1.
        perfect = 1 if margins.metric.unit == Unit.LOSS and margins.metric.sign > 0 else 0
        tolerance = max(tolerance, _RELATIVE_TOLERANCE * abs(perfect - merit))
    return tolerance
