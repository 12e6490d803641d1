"""The intervals around a learner that knows the true mean, so that only they are tested."""

import numpy as np
import pandas as pd
import pytest

from brstudy import from_frame
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.learners.base import Learner
from brstudy.schema import Quantity

N = 8000
LATER = slice(N // 4, None)
RNG = np.random.default_rng(0)
MEAN, FLAG, NOISE = RNG.normal(size=N), RNG.random(N) < 0.5, RNG.normal(size=N)


class Knowing(Learner):
    targets = (Quantity,)
    standardise = False

    def predict(self, X):
        return X[:, self.schema.feature_names.index("mean")]

    def test_then_train(self, X, y):
        return self.predict(X)

    def run_steps(self, steps, X, told, memos):
        return super().run_steps(steps.prompt(np.zeros(len(X))), X, X, memos)  # it learns nothing


def intervals(labels, means=MEAN, columns=None, entity=None, **settings):
    """Return each sample's interval, and whether it holds the label."""
    frame = pd.DataFrame({"mean": means, **(columns or {}), "label": labels})
    stream = from_frame(frame, "label", order="file", repeats="keep", entity=entity)
    trainer = TrainerSettings(**settings)
    schema, positions = trainer.schema_of(stream), stream.feature_positions()
    trace = run_prequential(Pipeline(Knowing, schema, positions=positions), stream, 0, trainer)
    low, high = trace.outputs.read(range(N))
    found = pd.DataFrame({"low": low, "high": high, "width": high - low})
    return found.assign(holds=(low <= labels) & (labels <= high))[LATER]


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("delay", [0, 300])
def test_their_ends_are_the_quantiles_of_skewed_errors(coverage, delay):
    errors = np.random.default_rng(1).gamma(4, size=N) - 4
    found = intervals(MEAN + errors, coverage=coverage, label_delay=delay)
    assert found["holds"].mean() == pytest.approx(coverage, abs=0.02 if coverage < 0.99 else 0.006)
    expected = np.quantile(errors, [(1 - coverage) / 2, (1 + coverage) / 2])
    assert found["width"].mean() == pytest.approx(np.ptp(expected), rel=0.15)
    if coverage == 0.9:
        ends = found[["low", "high"]].mean() - MEAN[LATER].mean()
        assert list(ends) == pytest.approx(list(expected), rel=0.15)


def test_they_are_wider_where_a_feature_says_that_the_row_is_less_certain():
    found = intervals(MEAN + NOISE * np.where(FLAG, 4, 1), columns={"flag": FLAG})
    by_flag = found.groupby(FLAG[LATER]).mean()
    assert list(by_flag["width"]) == pytest.approx([3.29, 4 * 3.29], rel=0.15)
    assert list(by_flag["holds"]) == pytest.approx([0.9, 0.9], abs=0.03)


def test_each_entity_gets_its_own_width():
    shops = np.arange(N) % 250  # too many for indicators
    sizes = np.where(shops % 2, 100, 1)
    found = intervals(MEAN + NOISE * sizes, columns={"shop": shops}, entity="shop")[N // 4 :]
    by_size = found.groupby(sizes[found.index]).mean()
    assert list(by_size["holds"]) == pytest.approx([0.9, 0.9], abs=0.07)
    assert by_size["width"][100] > 40 * by_size["width"][1]


def test_they_follow_a_change_of_the_noise():
    found = intervals(MEAN + NOISE * np.where(np.arange(N) < 4000, 1, 10), label_delay=50)
    assert found["holds"].loc[4200:4700].mean() > 0.85
    assert found["width"].loc[5000:].mean() == pytest.approx(32.9, rel=0.15)


def test_they_stop_at_zero_if_the_labels_do_and_still_miss_one_in_ten():
    rng = np.random.default_rng(1)
    scale = np.exp(MEAN / 3)
    found = intervals((rng.random(N) < 0.4) * rng.exponential(scale), means=0.4 * scale)
    assert found["low"].min() == 0 and (found["low"] == 0).mean() > 0.99
    assert found["holds"].mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("row", [8, 3000])
def test_one_refund_does_not_take_away_the_limit_at_zero(row):
    rng = np.random.default_rng(1)
    labels = (rng.random(N) < 0.4) * rng.exponential(size=N)
    labels[row] = -1
    assert intervals(labels, means=0.4 + MEAN / 100)["low"].min() == 0


def test_a_limit_gives_way_once_the_labels_pass_it():
    labels = np.where(np.arange(N) < 4000, np.maximum(MEAN + NOISE, 0), MEAN + NOISE)
    found = intervals(labels)
    assert found["holds"].loc[4100:].mean() == pytest.approx(0.9, abs=0.02)
    assert found["low"].loc[4100:].mean() < -1


def test_a_new_entity_gets_an_interval_as_wide_as_the_entities_differ():
    shops = np.where(np.arange(N) % 400 == 399, 100 + np.arange(N), np.arange(N) % 50)
    levels = np.random.default_rng(1).normal(0, 100, 100 + N)[shops]
    means = np.where(pd.Series(shops).duplicated(), levels, 0) + MEAN  # nothing of a new shop
    found = intervals(levels + MEAN + NOISE, means, {"shop": shops}, entity="shop")
    assert found["holds"][shops[LATER] >= 100].mean() > 0.7
    assert found["width"][shops[LATER] < 100].median() < 10


def test_the_records_of_whole_numbers_that_drift_are_no_limits():
    level = 0.1 * np.arange(N)
    found = intervals(np.round(level + NOISE / 2), means=level, label_delay=30)
    assert found["holds"].mean() == pytest.approx(0.9, abs=0.02)
    assert found["width"].mean() < 2.2  # 1.9 for the best interval
