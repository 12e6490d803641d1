import numpy as np
import pytest

from brstudy.errors import UserError
from brstudy.evaluation.arrivals import labels_given
from brstudy.evaluation.run import evaluate
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.streams.generators import LED, Sine

STREAM = LED(n_samples=5000, run_length=30)


def evaluated(model, stream, seed=0, **trainer):
    return evaluate({"model": model, "features": {}, "trainer": trainer}, stream, seed)[0].metrics


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize("seed", [0, 1])
def test_only_the_given_labels_are_learnt_and_all_samples_are_scored(seed, delay):
    labels, given = STREAM.arrays(seed)[1], labels_given(slice(0, 5000), 0.05, seed)
    last, n_right = 0, 0
    for t, label in enumerate(labels):
        n_right += last == label
        if t >= delay and given[t - delay]:
            last = labels[t - delay]
    model = {"_target_": "brstudy.learners.trivial.NoChange"}
    metrics = evaluated(model, STREAM, seed, label_share=0.05, label_delay=delay)
    assert metrics["accuracy"] == metrics["no_change_accuracy"] == n_right / 5000
    assert metrics["n_learnt"] == given[: 5000 - delay].sum()


def test_the_share_is_exact():
    assert labels_given(slice(0, 8000), 0.0375, 0).sum() == 300


def test_the_given_labels_do_not_depend_on_how_the_stream_is_cut():
    whole = labels_given(slice(0, 8000), 0.0375, 0)
    assert np.array_equal(labels_given(slice(1234, 4321), 0.0375, 0), whole[1234:4321])


def test_the_given_labels_differ_by_seed():
    first, second = (labels_given(slice(0, 8000), 0.0375, seed) for seed in (0, 1))
    assert not np.array_equal(first, second)


def test_a_share_that_gives_no_label_is_refused():
    with pytest.raises(UserError, match="leaves nothing to learn"):
        TrainerSettings(label_share=1e-5).require_something_to_learn(STREAM)


def test_missing_a_drift_does_not_shorten_the_detection_delay():
    def delay(period):
        detector = {"_target_": "brstudy.learners.detectors.periodic", "period": period}
        model = {"_target_": "brstudy.learners.br.BR", "width": 16, "detector": detector}
        return evaluated(model, Sine(n_samples=4000, drift_points=[2000, 3200]))["detection_delay"]

    assert delay(2001) == (0 + 800) / 2  # it misses the second drift, which lasts 800 samples
    assert delay(500) == (499 + 299) / 2
