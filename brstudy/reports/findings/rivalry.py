"""How each entrant stands to the winner on the reported samples: level, behind or ahead."""

import math
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from brstudy.analysis.statistics import DIGITS, Interval, difference
from brstudy.evaluation.metrics import LEARNER
from brstudy.reports.findings.leaderboards import Leaderboard


class Standing(StrEnum):
    WINNER = "chosen"
    TIE = "tie"
    BEHIND = "clearly behind"
    AHEAD = "clearly ahead"
    UNTESTED = "no interval"


class Rivalry(NamedTuple):
    standing: Standing
    margin: Interval  # the entrant's score in the objective, less the winner's


@lru_cache(maxsize=256)
def against_winner(board: Leaderboard, trial: int, who: str = LEARNER) -> Rivalry:
    """Compare a trial, or a baseline on its samples, with the winner: paired, at 95%."""
    objective = board.study.objective
    own = board.scores(trial, objective.name, who)
    margin = difference(own, board.scores(board.ranked[0], objective.name)).interval()
    size = board.study.size_of(objective.name, board.dataset)
    if all(round(end / size, DIGITS) == 0 for end in margin[:3]):  # rounding error alone
        margin = margin._replace(mean=0.0, low=0.0, high=0.0)
    low, high = sorted([objective.sign * margin.low, objective.sign * margin.high])
    if math.isnan(low):
        return Rivalry(Standing.UNTESTED, margin)
    if low > 0:
        return Rivalry(Standing.AHEAD, margin)
    return Rivalry(Standing.BEHIND if high < 0 else Standing.TIE, margin)


def rivals_with(board: Leaderboard, standing: Standing) -> list[int]:
    """Return the trials that stand so to the winner, the best reported score first."""
    sign = board.study.objective.sign
    found = {trial: against_winner(board, trial) for trial in board.ranked[1:]}
    rivals = [trial for trial in found if found[trial].standing == standing]
    return sorted(rivals, key=lambda trial: -sign * found[trial].margin.mean)
