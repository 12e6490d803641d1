"""The scikit-learn and River interfaces."""

import numpy as np
import pytest
from helpers import make_learner, model_config
from river import (
    checks,
    datasets,
    evaluate,
    feature_extraction,
    linear_model,
    metrics,
    preprocessing,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

import brstudy
from brstudy.schema import Quantity, Schema
from brstudy.streams.generators import LED, Friedman


@parametrize_with_checks(
    [
        brstudy.BRClassifier(depth=2, width=64),
        brstudy.ABRClassifier(width=32),
        brstudy.BRRegressor(depth=2, width=64),
        brstudy.ABRRegressor(width=32),
    ]
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_partial_fit_is_the_learner_that_studies_run():
    rows, labels = LED(n_samples=900).arrays(0)
    names = np.array(list("abcdefghij"))
    classifier, learner = brstudy.BRClassifier(), make_learner(model_config("br"), LED.schema)
    for part in np.split(np.arange(800), 4):
        classifier.partial_fit(rows[part], names[labels[part]], classes=names)
    learner.test_then_train(rows[:800], labels[:800])
    assert (classifier.predict(rows[800:]) == names[learner.predict(rows[800:])]).all()


def test_both_regressors_give_the_numbers_and_intervals_of_the_learner_that_studies_run():
    rows, labels = Friedman(n_samples=301).arrays(0)
    schema = Schema(rows.shape[1], target=Quantity(0.5))
    learner = make_learner(model_config("br", "depth=2", "width=64"), schema)
    learner.test_then_train(rows[:300], labels[:300])
    expected = [*learner.predict(rows[300:]), *learner.predict_interval(rows[300:])[0]]

    fitted = brstudy.BRRegressor(depth=2, width=64, coverage=0.5)
    for part in np.split(np.arange(300), 3):
        fitted.partial_fit(rows[part], labels[part])
    assert [*fitted.predict(rows[300:]), *fitted.predict_interval(rows[300:])[0]] == expected

    online = brstudy.RiverBRRegressor(depth=2, width=64, coverage=0.5)
    *earlier, last = (dict(enumerate(row)) for row in rows)
    for x, y in zip(earlier, labels, strict=False):
        online.learn_one(x, y)
    with pytest.raises(ValueError, match="must be numbers"):
        online.learn_one({"new": 1}, np.nan)
    assert [online.predict_one(last), *online.predict_interval_one(last)] == expected


def test_a_regressor_refuses_a_coverage_in_percent():
    with pytest.raises(ValueError, match="coverage=90"):
        brstudy.RiverBRRegressor(coverage=90)


def test_fit_refuses_a_setting_outside_its_range():
    rows, labels = LED(n_samples=900).arrays(0)
    with pytest.raises(ValueError, match="greater than 0"):
        brstudy.BRClassifier(lr=-1).fit(rows, labels)


@pytest.mark.parametrize("kind", [name for name in brstudy.__all__ if name.startswith("River")])
def test_rivers_estimator_checks(kind):
    model = getattr(brstudy, kind)
    checks.check_estimator(model(**next(model._unit_test_params())))


def test_a_river_pipeline_meets_classes_as_they_appear():
    pipeline = preprocessing.StandardScaler() | brstudy.RiverABRClassifier()
    score = evaluate.progressive_val_score(datasets.ImageSegments(), pipeline, metrics.Accuracy())
    assert score.get() > 0.88


def test_a_river_pipeline_meets_categories_as_they_appear():
    pipeline = preprocessing.OneHotEncoder() | brstudy.RiverBRClassifier(depth=1, width=32)
    for colours in ["ab"] * 30 + ["abcde"] * 30:
        for colour in colours:
            pipeline.learn_one({"colour": colour}, colour.upper())
    assert [pipeline.predict_one({"colour": colour}) for colour in "abcde"] == list("ABCDE")


@pytest.mark.parametrize("kind", ["RiverBRClassifier", "RiverABRClassifier"])
@pytest.mark.parametrize(
    "encoder",
    [feature_extraction.BagOfWords(on="text"), preprocessing.OneHotEncoder(drop_zeros=True)],
)
def test_an_absent_key_is_zero_as_everywhere_in_river(kind, encoder):
    rng = np.random.default_rng(0)
    is_text = isinstance(encoder, feature_extraction.BagOfWords)
    words = rng.integers(30, size=(1500, 3 if is_text else 1))
    samples = [
        ({"text": " ".join(f"w{word}" for word in row)}, row.min() < (6 if is_text else 15))
        for row in words
    ]
    ours, theirs = (
        evaluate.progressive_val_score(samples, encoder.clone() | model, metrics.Accuracy()).get()
        for model in (getattr(brstudy, kind)(), linear_model.LogisticRegression())
    )
    assert ours > max(theirs - 0.02, 0.85)
