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
from brstudy.streams.generators import LED


@parametrize_with_checks([brstudy.BRClassifier(depth=2, width=64), brstudy.ABRClassifier(width=32)])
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


def test_fit_refuses_a_setting_outside_its_range():
    rows, labels = LED(n_samples=900).arrays(0)
    with pytest.raises(ValueError, match="greater than 0"):
        brstudy.BRClassifier(lr=-1).fit(rows, labels)


@pytest.mark.parametrize("kind", ["RiverBRClassifier", "RiverABRClassifier"])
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
