"""The scaler and the history, against NumPy and pandas."""

import numpy as np
import pandas as pd
import pytest
from oracle import standardised

from brstudy.features.keyed_means import OVERALL_MEMORY
from brstudy.features.keyed_slots import new_keyed_slots
from brstudy.features.maker import FeatureMaker
from brstudy.features.pipeline import Pipeline
from brstudy.features.settings import FeatureSettings
from brstudy.learners.linear import Linear
from brstudy.learners.steps import Steps
from brstudy.schema import Rows, Schema

RNG = np.random.default_rng(0)
X = RNG.normal([5, -300], [1, 40], (2000, 2))


def test_on_ordinary_values_the_scaler_standardises_with_the_earlier_rows():
    frame = pd.DataFrame(X)
    expected = (frame - frame.expanding().mean().shift()) / frame.expanding().std(ddof=0).shift()
    assert standardised(X)[200:] == pytest.approx(expected[200:].to_numpy(), abs=0.06)


@pytest.mark.parametrize("row", [0, 1, 9, 100])
@pytest.mark.parametrize("value", [65535, -1e300, np.inf, np.nan])
def test_one_bad_cell_leaves_the_scale_as_it_was(row, value):
    spoilt = X.copy()
    spoilt[row, 0] = value
    assert standardised(spoilt)[1000:] == pytest.approx(standardised(X)[1000:], rel=0.06, abs=0.04)


def test_the_history_is_what_pandas_computes_from_the_past():
    n, labels = 2000, RNG.integers(2, size=2000)
    codes, times = RNG.integers(1, 30, (n, 1)), pd.date_range("2024-03-04", periods=n, freq="37min")
    rows = Rows.plain(X, codes, times.astype("datetime64[s]").astype("int64").to_numpy(float))
    schema = Schema(2, 2, indicators=(0,), has_clock=True)
    maker = FeatureMaker(schema, FeatureSettings("history"))
    found, _ = maker.make(Steps.prompt(labels), rows, standardise=False)

    frame, late = pd.DataFrame(X), pd.Series(labels, dtype=float)
    overall = late.ewm(alpha=1 / OVERALL_MEMORY).mean().shift()
    own = late.groupby(codes[:, 0])
    angle = 2 * np.pi * (times.hour + times.minute / 60) / 24

    def of_category(span):
        weight = (1 - (1 - 2 / (span + 1)) ** own.cumcount()) * (span + 1) / 2
        share = own.transform(lambda each: each.ewm(span=span).mean().shift())
        return (weight * share + 3 * overall) / (weight + 3)

    expected = np.column_stack(
        [
            *(
                frame,
                of_category(256) - overall,
                frame.diff(),
                frame - frame.ewm(span=64).mean().shift(),
            ),
            *(late.ewm(span=span).mean().shift() for span in (1, 8, 64, 512)),
            *(of_category(16), of_category(256), np.sin(angle), np.cos(angle), times.day_of_week),
        ]
    )
    assert found[600:] == pytest.approx(expected[600:], abs=1e-3)
    assert maker.schema.n_past == maker.schema.n_features - 3


def test_thousands_of_categories_are_learnt_in_bounded_memory():
    codes = 2**48 + RNG.integers(3000, size=(30_000, 1))
    labels, rows = codes[:, 0] % 2, Rows.plain(np.zeros((30_000, 0)), codes, np.zeros(30_000))
    pipeline = Pipeline.of(Linear, Schema(0, 2, indicators=(0,)))
    assert (pipeline.learn(rows, labels).labels == labels)[-5000:].mean() > 0.99


def test_a_full_table_forgets_the_keys_that_have_gone():
    slots = new_keyed_slots(64, 64)
    for key in range(10, 400):
        slots.claim_slot(key, stamp=key)
        slots.claim_slot(1, stamp=key)
    assert [slots.find_slot(key)[1] for key in (1, 399, 10)] == [True, True, False]


def test_in_the_tests_a_kernel_refuses_labels_of_another_type():
    pipeline, rows = Pipeline.of(Linear, Schema(2, 2)), Rows.plain(X[:2])
    pipeline.learn(rows, np.array([0, 1]))
    with pytest.raises(TypeError, match="float64"):
        pipeline.learn(rows, np.array([0.0, 1.0]))


@pytest.mark.parametrize("label", [0.5, np.nan])
def test_a_label_that_is_no_whole_number_is_refused(label):
    with pytest.raises(ValueError, match="whole numbers"):
        Pipeline.of(Linear, Schema(2, 2)).test_then_train(X[:2], np.array([0, label]))
