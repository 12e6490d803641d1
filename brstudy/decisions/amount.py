"""The rule that answers with the amount of a quantity that has lately been cheapest."""

from statistics import NormalDist

import numpy as np

from brstudy.decision import ErrorCosts
from brstudy.decisions.rules import Rule
from brstudy.learners.steps import Predictions, Steps
from brstudy.schema import Array, State

# The places that an answer can have: -1 is its interval's low end, 0 the forecast, 1 the high end.
PLACES = np.linspace(-1, 1, 41)
MEMORY = 5000.0  # labels
FEWEST_LABELS = 50  # until then, the errors are taken to be normal


class CheapestAmount(Rule):
    """Keeps what each place would have cost. So it assumes nothing of skewed or zero labels."""

    memo_size = 3  # the forecast and its interval, as they were issued

    def __init__(self, costs: ErrorCosts, coverage: float) -> None:
        score_of = NormalDist().inv_cdf
        self.costs = costs
        self.first_place = score_of(costs.quantile) / score_of((1 + coverage) / 2)
        self.regrets = np.zeros(len(PLACES))  # fading sums of each place's cost, less the least
        self.n_labels = 0

    def decide(self, predicted: Predictions) -> Array:
        (place,) = self._cheapest(self.regrets[None])
        return _answers(np.column_stack(predicted), np.array([[place]]))[:, 0]

    def run(self, steps: Steps, predicted: Predictions, memos: Array) -> Array:
        from scipy.signal import lfilter  # it loads slowly

        issued = memos[steps.ask_slots] = np.column_stack(predicted)
        regrets = self.regrets[None]  # before the first label, and after each
        if len(steps.labels):
            answers = _answers(memos[steps.tell_slots], PLACES[None])
            costs = self.costs.costs(steps.labels[:, None], answers)
            excess = costs - costs.min(axis=1, keepdims=True)
            kept = 1 - 1 / MEMORY
            sums, _ = lfilter([1], [1, -kept], excess, axis=0, zi=kept * regrets)
            regrets = np.vstack([regrets, sums])
        places = self._cheapest(regrets)[steps.labels_before()]
        self.regrets = regrets[-1].copy()
        self.n_labels += len(steps.labels)
        return _answers(issued, places[:, None])[:, 0]

    def state(self) -> State:
        return {"regrets": self.regrets, "n_labels": self.n_labels}

    def restore(self, state: State) -> None:
        self.n_labels = int(state["n_labels"])

    def _cheapest(self, regrets: Array) -> Array:
        """Return the place for each row of regrets. The rows are a label apart, from now on."""
        is_known = (self.n_labels + np.arange(len(regrets)) >= FEWEST_LABELS) & regrets.any(axis=1)
        return np.where(is_known, PLACES[regrets.argmin(axis=1)], self.first_place)


def _answers(issued: Array, places: Array) -> Array:
    """Return the answers at these places. At -1 and 1 they are the interval's ends exactly."""
    forecasts, low, high = issued.T[:, :, None]
    ends = np.where(places < 0, low, high)
    return np.asarray(ends + (1 - np.abs(places)) * (forecasts - ends))
