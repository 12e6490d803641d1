"""A threshold that moves, so that a stated share of the rows is flagged.

It is a quantile of the latest rows' probabilities. That alone would lag behind a drift, so it also
makes up for the flags that it has fallen short by, or has given too many. It needs no labels.
"""

import math

import numpy as np

from brstudy.decision import FlagShare
from brstudy.decisions.rules import Rule
from brstudy.learners.steps import Predictions
from brstudy.schema import Array, State

WINDOW = 1 / 4  # of the period: the rows whose probabilities set the threshold
MEMORY = 2  # periods: the rows that set the threshold with which a study's model is saved
PATIENCE = 1 / 10  # of the period: the rows over which a shortfall or a surplus is made up
STEP = 1 / 100  # of the period: the rows after which the threshold moves
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples' fractions lie evenly between 0 and 1


class MovingThreshold(Rule):
    """It also moves among the rows of one time, or a drift could have all of them flagged."""

    def __init__(self, stated: FlagShare) -> None:
        self.stated = stated
        self.step = math.ceil(STEP * stated.period)
        self.threshold = math.inf
        self.shortfall = 0.0  # the flags that were due, less those that were given
        self.n_rows = 0
        self.earlier = np.zeros(0)  # the scores that set the threshold, the oldest first
        self.latest = np.zeros(0)  # the scores since then

    def decide(self, predicted: Predictions) -> Array:
        positive = self.stated.positive
        scores = self._scores(predicted.outputs[:, positive])
        is_flagged = np.empty(len(scores), bool)
        start = 0
        while start < len(scores):
            part = slice(start, start + self.step - len(self.latest))
            is_flagged[part] = scores[part] > self.threshold
            self.latest = np.concatenate([self.latest, scores[part]])
            if len(self.latest) == self.step:
                self._move()
            start = part.stop
        self.n_rows += len(scores)
        return np.where(is_flagged, positive, 1 - positive)

    def settle(self) -> None:
        """Take a steady threshold: `predict` on single rows would keep any haste to catch up."""
        self.shortfall = 0.0
        self.earlier = np.concatenate([self.earlier, self.latest])
        self.latest = np.zeros(0)
        self.threshold = _threshold(self.earlier, self.stated.share)

    def state(self) -> State:
        return {
            "threshold": self.threshold,
            "shortfall": self.shortfall,
            "n_rows": self.n_rows,
            "earlier": self.earlier,
            "latest": self.latest,
        }

    def restore(self, state: State) -> None:
        self.threshold = float(state["threshold"])
        self.shortfall = float(state["shortfall"])
        self.n_rows = int(state["n_rows"])
        self.earlier = np.zeros(len(state["earlier"]))
        self.latest = np.zeros(min(len(state["latest"]), self.step - 1))

    def _scores(self, probabilities: Array) -> Array:
        """Tell equal probabilities apart by lot, since only some of their rows may be flagged."""
        lots = (self.n_rows + np.arange(len(probabilities))) * _GOLDEN % 1
        return np.asarray((probabilities.astype(float) + 1e-30) * (1 + 1e-9 * lots))

    def _move(self) -> None:
        share, period = self.stated.share, self.stated.period
        n_flagged = int(np.count_nonzero(self.latest > self.threshold))
        self.shortfall += share * self.step - n_flagged
        self.earlier = np.concatenate([self.earlier, self.latest])[-MEMORY * period :]
        self.latest = np.zeros(0)

        urgency = self.shortfall / (min(share, 1 - share) * PATIENCE * period)
        window = self.earlier[-math.ceil(WINDOW * period) :]
        self.threshold = _threshold(window, _moved_share(share, urgency))


def _threshold(scores: Array, share: float) -> float:
    """Return the score that this share of further ones like these would exceed."""
    n_above = round(share * (len(scores) + 1))
    if n_above <= 0:
        return math.inf
    if n_above > len(scores):
        return 0.0
    return float(np.partition(scores, -n_above)[-n_above])


def _moved_share(share: float, urgency: float) -> float:
    """Return the share to flag next. It moves fast towards a half, and reaches the near end."""
    if share > 0.5:
        return 1 - _moved_share(1 - share, -urgency)
    return share * (math.exp(min(urgency, 50)) if urgency > 0 else 1 + urgency)
