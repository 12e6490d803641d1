"""The rules that turn forecasts into answers."""

import numpy as np
import pytest
from scipy import special, stats

from brstudy.decision import ClassCosts, ErrorCosts, FlagShare
from brstudy.decisions.amount import CheapestAmount
from brstudy.decisions.rules import CheapestClass
from brstudy.decisions.threshold import MovingThreshold
from brstudy.learners.steps import Predictions, Steps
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
def test_the_first_cheapest_amount_is_the_quantile_of_normal_errors(under, over):
    labels = stats.norm(10, 2)
    predicted = Predictions(np.array([10.0]), np.array([labels.interval(0.9)]))
    (answer,) = CheapestAmount(ErrorCosts(under, over), 0.9).decide(predicted)
    assert answer == pytest.approx(labels.ppf(under / (under + over)))


LABELS = {
    "normal": NOISE,
    "skewed": np.exp(1.2 * NOISE),
    "mostly zero": np.maximum(NOISE - 0.9, 0),
}


def amounts(labels, costs, cuts=()):
    """Answer with the labels' true mean and interval, and tell each label 100 rows late."""
    rule, memos, slots = CheapestAmount(costs, 0.9), np.zeros((N, 3)), np.arange(N)
    steps = Steps.mixed(slots, slots[:-100], labels[:-100], slots[:-100] + 101)
    ends = np.quantile(labels, [0.05, 0.95])
    answers = []
    for part, _, _ in steps.cut_at(cuts):
        predicted = Predictions(
            np.full(part.n_rows, labels.mean()), np.tile(ends, (part.n_rows, 1))
        )
        answers.append(rule.run(part, predicted, memos))
    return np.concatenate(answers)


@pytest.mark.parametrize("costs", [ErrorCosts(3, 1), ErrorCosts(1, 3)])
@pytest.mark.parametrize("kind", LABELS)
def test_the_cheapest_amount_costs_what_the_true_quantile_does(kind, costs):
    labels = LABELS[kind]
    least = costs.costs(labels, np.quantile(labels, costs.quantile)).mean()
    assert costs.costs(labels, amounts(labels, costs)).mean() < 1.02 * least


def test_the_cheapest_amounts_are_the_same_however_the_steps_are_cut():
    labels, costs = LABELS["skewed"], ErrorCosts(2, 1)
    assert list(amounts(labels, costs, range(1, 3000, 7))) == list(amounts(labels, costs))


def test_a_saved_threshold_flags_its_share_of_single_rows_although_it_was_catching_up():
    rule = MovingThreshold(FlagShare(0.05, 1, PERIOD))
    rule.decide(forecasts(np.append(LOG_ODDS["steady"], np.full(20, 9.0))))
    assert rule.threshold == np.inf
    rule.settle()
    assert 0.035 < (special.expit(LOG_ODDS["steady"]) > rule.threshold).mean() < 0.065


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
