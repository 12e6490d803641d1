"""What every learner of a quantity must do, and what BR and ABR must do besides."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import make_learner, sorted_panel_frame
from learner_cases import config
from lightgbm import LGBMRegressor
from oracle import layer_weights
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error as rmse

from brstudy import from_frame
from brstudy.errors import Diverged, UserError
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.learners.abr import ABR
from brstudy.learners.abr.trees.window import N_BINS, new_window, rebin
from brstudy.learners.base import EventKind, RowLearner
from brstudy.learners.br import BR, OGDOnly, RLSOnly
from brstudy.learners.hbp import HBP
from brstudy.learners.linear import Linear
from brstudy.learners.refit import Refit
from brstudy.learners.steps import Steps
from brstudy.schema import Quantity, Rows, Schema
from brstudy.streams.generators import Friedman

X, y = Friedman(n_samples=1500, concept_length=1500).arrays(0)
SCHEMA = Friedman.schema
each_learner = pytest.mark.parametrize(
    "name", ["abr", "abr plain", "br", "br forgetting", "rls", "ogd", "linear", "refit"]
)


def fresh(name):
    return make_learner(config(name), SCHEMA, features="history" if name == "linear" else "none")


def answers(name, labels, rows=X):
    """Return the predictions, with the two ends of their intervals beside them."""
    return np.column_stack(fresh(name).learn(Rows.plain(rows), labels))


@cache
def reference(name):
    return answers(name, y)


@each_learner
def test_it_learns(name):
    assert rmse(y[1000:], reference(name)[1000:, 0]) < 0.85 * y.std()


@each_learner
def test_its_intervals_hold_their_predictions_and_nine_labels_in_ten(name):
    prediction, low, high = reference(name)[300:].T
    assert (low < prediction).all() and (prediction < high).all()
    assert np.mean((low <= y[300:]) & (y[300:] <= high)) == pytest.approx(0.9, abs=0.02)


@each_learner
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (3.7, -1e4)])
def test_the_unit_and_the_offset_change_nothing(name, unit, offset):
    found = (answers(name, unit * y[:500] + offset, X[:500]) - offset) / unit
    assert found[1:] == pytest.approx(reference(name)[1:500], abs=1e-6)


@each_learner
@pytest.mark.parametrize("row", [0, 3, 700])
def test_one_wild_label_harms_nothing_for_long(name, row):
    labels = y.copy()
    labels[row] = 1e15
    (prediction, low, high), clean = answers(name, labels)[800:].T, reference(name)[800:]
    assert rmse(y[800:], prediction) < 1.1 * rmse(y[800:], clean[:, 0])
    assert np.mean(high - low) < 1.15 * np.mean(clean[:, 2] - clean[:, 1])


@each_learner
def test_a_label_and_later_rows_change_no_answer_up_to_it(name):
    rows, labels = X[:400].copy(), y[:400].copy()
    labels[330:] += 5
    rows[331:] = 1 - rows[331:]
    found = answers(name, labels, rows)
    assert np.array_equal(found[:331], reference(name)[:331])
    assert not np.array_equal(found[331], reference(name)[331])


@each_learner
def test_neither_cutting_nor_predicting_nor_pickling_changes_anything(name):
    learner = fresh(name)
    for part in np.split(np.arange(400), [1, 7, 150, 151]):
        learner = pickle.loads(pickle.dumps(learner))
        foreseen = np.column_stack(learner.predict_rows(Rows.plain(X[part])))
        found = np.column_stack(learner.learn(Rows.plain(X[part]), y[part]))
        assert np.array_equal(found, reference(name)[part])
        assert np.array_equal(foreseen[0], found[0])


@each_learner
def test_late_labels_in_one_call_equal_one_step_at_a_time(name):
    rng = np.random.default_rng(1)
    after = np.arange(200) + rng.choice([1, 1, 2, 9, 30, 999], 200)
    told = np.argsort(after, kind="stable")[: np.count_nonzero(after <= 200)]
    steps = Steps.mixed(np.arange(200), told, y[told], after[told])
    expected = fresh(name).run(steps, Rows.plain(X[:200])).outputs
    learner, found = fresh(name), []
    for row, label in zip(steps.asks, steps.tells, strict=True):
        if row >= 0:
            asking = Steps.asking(steps.ask_slots[[row]], SCHEMA.target)
            found.append(learner.run(asking, Rows.plain(X[[row]])).outputs[0])
        if label >= 0:
            learner.tell(steps.tell_slots[[label]], steps.labels[[label]])
    assert np.array_equal(found, expected)


@each_learner
def test_a_label_that_never_changes_is_predicted_exactly(name):
    assert (answers(name, np.full(50, 7.5), X[:50])[1:] == 7.5).all()


@pytest.mark.parametrize("name", ["abr", "br", "rls", "ogd", "linear"])
def test_a_level_far_outside_the_earlier_range_is_followed(name):
    labels = y + 500 * (np.arange(len(y)) >= 500)
    assert rmse(labels[1200:], answers(name, labels)[1200:, 0]) < 25


def test_rls_mode_equals_batch_ridge():
    learner = RLSOnly(SCHEMA, depth=2, width=64, ridge=3.0, detector="none")
    learner.test_then_train(X[:333], y[:333])
    hidden = X[:400]
    for weights, biases in layer_weights(learner.core.layers):
        hidden = np.maximum(hidden @ weights + biases, 0)
    Z = np.c_[hidden, np.ones(400)]
    ridge = Ridge(alpha=3.0, fit_intercept=False).fit(Z[:333], y[:333])
    assert learner.predict(X[333:400]) == pytest.approx(ridge.predict(Z[333:]), abs=1e-3)


def test_ogd_follows_autograd():
    learners = [OGDOnly(SCHEMA, lr=0.003, width=32, engine=each) for each in ("numba", "torch")]
    ours, theirs = (each.test_then_train(X[:60], y[:60] - 14) for each in learners)
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_linear_takes_implicit_gradient_steps():
    weights, expected = np.zeros(11), []
    for x, label in zip(np.c_[X[:50], np.ones(50)], y, strict=False):
        expected.append(weights @ x)
        weights = np.linalg.solve(np.eye(11) + 3 * np.outer(x, x), weights + 3 * label * x)
    assert Linear(SCHEMA, lr=3.0).test_then_train(X[:50], y[:50]) == pytest.approx(expected)


def test_br_switches_on_the_spread_of_its_scaled_errors_and_finds_a_drift():
    rows, labels = Friedman(n_samples=3000, concept_length=2000).arrays(0)
    standard = (labels - 14) / 5
    learner = BR(SCHEMA, depth=1, delta=4)
    errors = np.minimum(np.abs(learner.test_then_train(rows, standard) - standard), 1)
    switch = next(event for event in learner.events if event.kind == EventKind.SWITCH)
    blocks = errors[switch.sample - 499 : switch.sample + 1].reshape(5, 100)
    assert switch.value == pytest.approx(100 * blocks.mean(axis=1).std())
    (drift,) = (event.sample for event in learner.events if event.kind == EventKind.DRIFT)
    assert 2000 < drift < 2100


def test_a_learner_of_classes_is_refused_by_name():
    with pytest.raises(UserError, match="HBP learns classes, but the target is a quantity"):
        HBP(SCHEMA)


class LastLabel(RowLearner):
    targets = (Quantity,)
    last = 0.0

    def predict_one(self, x):
        return self.last

    def learn_one(self, x, y):
        self.last = y


def test_a_users_learner_gets_the_labels_as_they_came():
    assert np.array_equal(Pipeline.of(LastLabel, SCHEMA).test_then_train(X, y)[1:], y[:-1])


def test_a_users_learner_that_answers_nan_has_diverged():
    class Lost(LastLabel):
        def learn_one(self, x, y):
            self.last = np.nan

    with pytest.raises(Diverged, match="at sample 1"):
        Pipeline.of(Lost, SCHEMA).test_then_train(X[:9], y[:9])


def test_abr_rivals_lightgbm():
    peer = LGBMRegressor(verbosity=-1).fit(X[:1200], y[:1200])
    assert rmse(y[1200:], reference("abr")[1200:, 0]) < rmse(y[1200:], peer.predict(X[1200:]))


def predictions_on(frame, learner=ABR, trainer=None, **settings):
    stream = from_frame(frame, "label", **settings)
    pipeline = Pipeline.of(learner, stream.schema)
    return run_prequential(pipeline, stream, 0, trainer or TrainerSettings()).predictions


def test_abr_follows_a_wandering_level_with_a_season_and_nothing_but_a_clock():
    rng, hours = np.random.default_rng(0), np.arange(2000)
    labels = np.cumsum(rng.normal(1, 1, 2000)) + 20 * np.sin(hours * np.pi / 12)
    frame = pd.DataFrame({"time": pd.date_range("2024", periods=2000, freq="h"), "label": labels})
    assert (
        rmse(labels[1000:], predictions_on(frame)[1000:]) < 1.3
    )  # at best 1; the last label gives 4


def test_abr_serves_small_entities_as_well_as_large_ones():
    rng = np.random.default_rng(0)
    sizes = np.tile(np.geomspace(10, 1000, 20), 100)
    on_offer = rng.random(2000) < 0.3
    frame = pd.DataFrame({"time": np.repeat(pd.date_range("2024", periods=100), 20)})
    frame = frame.assign(shop=np.tile(np.arange(20), 100), on_offer=on_offer)
    frame["label"] = sizes * (1 + 0.5 * on_offer) * rng.normal(1, 0.05, 2000)
    relative = ((predictions_on(frame, entity="shop") - frame["label"]) / sizes)[1000:]
    by_shop = np.sqrt((relative**2).groupby(frame["shop"]).mean())
    assert by_shop.max() < 0.23  # which is what a shop's own mean would give


def test_abr_serves_a_shop_that_is_3000_times_smaller_than_the_largest():
    sizes = np.tile(np.geomspace(10, 30_000, 20), 300)
    frame = pd.DataFrame({"time": np.repeat(pd.date_range("2024", periods=300), 20)})
    frame["shop"] = np.tile(np.arange(20), 300)
    frame["label"] = sizes * np.random.default_rng(0).normal(1, 0.1, 6000)
    smallest = predictions_on(frame, entity="shop")[1200::20]
    assert rmse(frame["label"][1200::20], smallest) < np.sqrt(2)  # that of its last label


@pytest.mark.parametrize("n_values", [1, 2, 200, 256, 257, 4000])
def test_the_edges_of_bins_lie_halfway_between_the_values_at_quantiles(n_values):
    window = new_window(3000, 1, Schema(1, 2))
    column = np.minimum(np.random.default_rng(0).integers(2 * n_values, size=3000), n_values - 1)
    window.rows[:, 0], window.n_stored[0] = column, 3000
    rebin(window)
    distinct = np.unique(column)
    below = np.arange(len(distinct) - 1)
    if len(distinct) > N_BINS:
        quantiles = np.sort(column)[np.arange(1, N_BINS) * 3000 // N_BINS]
        below = np.unique(np.minimum(np.searchsorted(distinct, quantiles), below[-1]))
    expected = [*(distinct[below] + distinct[below + 1]) / 2, np.inf]
    assert list(np.unique(window.edges)) == expected


def test_a_subclass_of_a_bundled_learner_gets_one_row_at_a_time():
    class Honest(Linear):
        def test_then_train(self, X, y):
            predictions = self.predict(X)
            super().test_then_train(X, y)
            return predictions

    ours, theirs = (Pipeline.of(each, SCHEMA).test_then_train(X, y) for each in (Honest, Linear))
    assert np.array_equal(ours, theirs)


def test_a_subclass_that_learns_before_it_predicts_is_refused():
    class Cheating(Linear):
        def test_then_train(self, X, y):
            super().test_then_train(X, y)
            return self.predict(X)

    with pytest.raises(UserError, match="seems to see the label"):
        Pipeline.of(Cheating, SCHEMA).test_then_train(X, y)


def hourly(labels):
    return pd.DataFrame(
        {"time": pd.date_range("2024", periods=len(labels), freq="h"), "label": labels}
    )


def test_abr_follows_a_trend_also_where_a_season_comes_round_for_the_first_times():
    labels = 1.5 * np.arange(800) + np.random.default_rng(0).normal(0, 2, 800)
    assert np.abs(predictions_on(hourly(labels)) - labels)[48:].max() < 15


def test_abr_reaches_a_new_level_within_a_few_labels():
    labels = 1000 * (np.arange(600) >= 500) + np.random.default_rng(0).normal(0, 3, 600)
    assert np.abs(predictions_on(hourly(labels)) - labels)[505:].max() < 30


def test_abr_does_not_take_a_step_once_more_a_week_later():
    hours = np.arange(1800)
    labels = 20 * np.sin(hours * np.pi / 12) - 1000 * (hours >= 1500)
    labels += np.random.default_rng(3).normal(0, 3, 1800)
    assert np.abs(predictions_on(hourly(labels)) - labels)[1505:].max() < 250


def test_a_label_that_is_wild_for_its_own_entity_harms_it_little():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"time": np.repeat(pd.date_range("2024", periods=80), 10)})
    frame["shop"] = np.tile(np.arange(10), 80)
    frame["label"] = np.tile(np.geomspace(20, 2000, 10), 80) * rng.normal(1, 0.1, 800)
    frame.loc[600, "label"] *= 100  # in the smallest shop, and no more than the largest sells
    assert predictions_on(frame, entity="shop")[610::10] == pytest.approx(20, abs=10)


def predictions_a_day_late(labels):
    return predictions_on(hourly(labels), trainer=TrainerSettings(label_delay="24h"))


def test_abr_overshoots_a_step_by_little_when_its_labels_come_a_day_late():
    hours = np.arange(2000)
    labels = 100 + 5 * np.sin(hours * np.pi / 12) - 80 * (hours >= 1500)
    predictions = predictions_a_day_late(labels + np.random.default_rng(0).normal(size=2000))
    assert (labels - predictions)[1500:].max() < 80 / 2


def rising_with_a_season(n_hours):
    hours = np.arange(n_hours)
    noise = np.random.default_rng(0).normal(0, 3, n_hours)
    return 100 + hours + 20 * np.sin(hours * np.pi / 12) + noise


def test_abr_follows_a_trend_across_a_gap_in_the_labels():
    labels = rising_with_a_season(2600)
    labels[2000:2100] = np.nan
    errors = predictions_a_day_late(labels) - labels[~np.isnan(labels)]
    assert np.abs(errors[2050:]).max() < 15


def test_abr_carries_no_chance_trend_across_a_years_pause():
    rng, hours = np.random.default_rng(0), np.arange(2100)
    labels = lfilter([1], [1, -0.98], rng.normal(size=2100)) + 20 * np.sin(hours * np.pi / 12)
    frame = hourly(labels)
    frame.loc[2000:, "time"] += pd.Timedelta(weeks=52)
    assert np.abs(predictions_on(frame) - labels)[2000:].max() < 10  # two deviations


@pytest.mark.parametrize("weeks", [1500, 52, -520])
def test_one_mistyped_date_in_a_trend_harms_abr_little(weeks):
    labels = rising_with_a_season(2600)
    frame = hourly(labels)
    frame.loc[2000, "time"] += pd.Timedelta(weeks=weeks)
    trainer = TrainerSettings(label_delay=24)
    predictions = predictions_on(frame, trainer=trainer, time="time", order="file")
    assert np.abs(predictions - labels)[2001:].max() < 20


def test_one_label_of_zero_in_a_trend_harms_abr_little():
    clean = rising_with_a_season(2600)
    labels = np.where(np.arange(2600) == 2000, 0, clean)
    assert rmse(clean[2001:], predictions_a_day_late(labels)[2001:]) < 10


def test_refit_predicts_the_mean_where_there_is_nothing_but_a_count():
    labels = np.random.default_rng(0).normal(50, 1, 400)
    frame = pd.DataFrame({"year": 1600 + np.arange(400), "label": labels})
    assert predictions_on(frame, Refit)[300:] == pytest.approx(50, abs=0.3)


def test_abr_starts_a_panel_that_is_sorted_by_size_from_each_entitys_level():
    frame = sorted_panel_frame(100, 3)
    errors = (predictions_on(frame, entity="shop") - frame["label"])[100:]
    assert np.sqrt(np.mean(errors**2)) < 2 * frame.groupby("shop")["label"].diff().std()
