"""The rules that turn forecasts into answers."""

import numpy as np
import pytest
from scipy import special, stats

from brstudy.decision import ClassCosts, ErrorCosts, FlagShare
from brstudy.decisions.rules import CheapestAmount, CheapestClass
from brstudy.decisions.threshold import MovingThreshold
from brstudy.learners.steps import Predictions
from brstudy.saved_models.state import arrays_of, restore

RNG = np.random.default_rng(0)
N, PERIOD = 12_000, 1000
NOISE = RNG.normal(size=N)
LOG_ODDS = {
    "steady": NOISE - 3,
    "a step up": NOISE - 5 + 5 * (np.arange(N) > 4321),
    "a step down": NOISE - 5 * (np.arange(N) > 4321),
    "a fall": 0.2 * NOISE - np.linspace(0, 8, N),
    "all alike": np.zeros(N),
    "certain": np.where(NOISE > 2.5, np.inf, -np.inf),
}


def forecasts(log_odds):
    positive = special.expit(log_odds)
    return Predictions(np.zeros(len(positive), int), np.column_stack([1 - positive, positive]))


def flags_of(log_odds, share):
    return MovingThreshold(FlagShare(share, 1, PERIOD)).decide(forecasts(log_odds))


@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_the_cheapest_class_has_the_least_expected_cost(n_classes):
    costs = ClassCosts(tuple(RNG.uniform(1, 20, n_classes)), ((0, 1, 0.5), (1, 1, 0.7)), 1.0)
    shares = RNG.dirichlet(np.ones(n_classes), 500)
    answers = CheapestClass(costs, n_classes).decide(Predictions(shares.argmax(axis=1), shares))
    assert list(answers) == list((shares @ costs.matrix(n_classes)).argmin(axis=1))


@pytest.mark.parametrize(("under", "over"), [(3, 1), (1, 9), (2, 2), (19, 1)])
def test_the_cheapest_amount_is_the_quantile_of_normal_errors(under, over):
    labels = stats.norm(10, 2)
    predicted = Predictions(np.array([10.0]), np.array([labels.interval(0.9)]))
    (answer,) = CheapestAmount(ErrorCosts(under, over), 0.9).decide(predicted)
    assert answer == pytest.approx(labels.ppf(under / (under + over)))


@pytest.mark.parametrize("share", [0.02, 0.1, 0.5, 0.95])
@pytest.mark.parametrize("kind", LOG_ODDS)
def test_a_share_holds_in_every_period(kind, share):
    by_period = flags_of(LOG_ODDS[kind], share).reshape(-1, PERIOD).mean(axis=1)
    assert np.abs(by_period - share).max() <= 0.6 * min(share, 1 - share)
    assert by_period.mean() == pytest.approx(share, abs=0.05 * min(share, 1 - share))


def test_the_flags_catch_nearly_as_much_as_the_best_fixed_threshold_on_a_steady_stream():
    chances = special.expit(LOG_ODDS["steady"])
    best = np.sort(chances)[-N // 10 :].sum()
    assert chances[flags_of(LOG_ODDS["steady"], 0.1) == 1].sum() > 0.97 * best


def test_the_flags_are_the_same_however_the_rows_are_cut_and_the_rule_is_saved():
    stated, log_odds = FlagShare(0.05, 1, PERIOD), LOG_ODDS["a step up"]
    rule, parts = MovingThreshold(stated), []
    for part in np.split(log_odds, np.sort(RNG.integers(N, size=40))):
        parts.append(rule.decide(forecasts(part)))
        stored, rule = arrays_of(rule), MovingThreshold(stated)
        restore(rule, stored)
    assert list(np.concatenate(parts)) == list(flags_of(log_odds, 0.05))
