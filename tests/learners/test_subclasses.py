"""A user's subclass of a bundled learner is run as it is written, or refused by name."""

import numpy as np
import pytest
from helpers import probabilities_of
from river.drift import KSWIN
from river.naive_bayes import GaussianNB
from river.preprocessing import StandardScaler
from river.tree import HoeffdingAdaptiveTreeClassifier

from brstudy.errors import UserError
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.kernels.linalg import copy
from brstudy.learners.abr import ABR
from brstudy.learners.base import Learner, RowLearner
from brstudy.learners.br import BR
from brstudy.learners.br.numba_engine import NumbaEngine
from brstudy.learners.br.switching import Rule
from brstudy.learners.linear import Linear
from brstudy.learners.river import RiverLearner
from brstudy.schema import Schema
from brstudy.streams.generators import Sine

STREAM = Sine(n_samples=600, concept_length=300)
SMALL = {"depth": 1, "width": 16, "block_size": 20, "n_blocks": 3, "delta": 50}


def trace_of(cls, delay=0, window=100, **settings):
    pipeline = Pipeline.of(cls, STREAM.schema, **settings)
    return run_prequential(pipeline, STREAM, 0, TrainerSettings(label_delay=delay, window=window))


PARENTS = [(BR, SMALL), (Linear, {}), (ABR, {"width": 16})]


@pytest.mark.parametrize(("parent", "settings"), PARENTS)
def test_an_override_of_test_then_train_is_what_is_scored(parent, settings):
    class Contrary(parent):
        def test_then_train(self, X, y):
            return 1 - super().test_then_train(X, y)

    plain = trace_of(parent, **settings).predictions
    assert (trace_of(Contrary, **settings).predictions == 1 - plain).all()


@pytest.mark.parametrize("delay", [0, 5])
def test_an_override_that_only_passes_on_keeps_probabilities_and_events(delay):
    class Same(BR):
        def test_then_train(self, X, y):
            return super().test_then_train(X, y)

    own, plain = trace_of(Same, delay, **SMALL), trace_of(BR, delay, **SMALL)
    assert np.array_equal(probabilities_of(own), probabilities_of(plain))
    assert own.events == plain.events != []


def test_late_labels_are_learnt_through_the_override():
    class Misled(BR):
        def test_then_train(self, X, y):
            return super().test_then_train(X, 1 - y)

    trace = trace_of(Misled, delay=5, **SMALL)
    assert (trace.predictions == trace.labels)[:300].mean() < 0.2


def test_late_labels_refuse_an_override_that_predict_does_not_follow():
    class Contrary(BR):
        def test_then_train(self, X, y):
            return 1 - super().test_then_train(X, y)

    with pytest.raises(UserError, match=r"Contrary\.test_then_train predicts otherwise"):
        trace_of(Contrary, delay=5, **SMALL)


@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize(
    ("parent", "method", "answer"),
    [
        (BR, "predict", lambda self, X: np.ones(len(X), int)),
        (BR, "scores", lambda self, X: BR.scores(self, X) + np.array([0, 1e9])),
        (RiverLearner, "predict_one", lambda self, x: 1),
        (RiverLearner, "predict", lambda self, X: np.ones(len(X), int)),
    ],
)
def test_an_override_of_a_prediction_is_what_is_scored(parent, method, answer, delay):
    settings = SMALL if parent is BR else {"classifier": GaussianNB()}
    assert trace_of(type("Ones", (parent,), {method: answer}), delay, **settings).predictions.all()


def test_an_override_of_predict_proba_is_what_is_scored():
    class Unsure(BR):
        def predict_proba(self, X):
            return np.full((len(X), 2), 0.5)

    assert (probabilities_of(trace_of(Unsure, **SMALL)) == 0.5).all()


def test_a_method_for_single_rows_that_nothing_calls_is_refused():
    class Mistaken(BR):
        def learn_one(self, x, y): ...

    with pytest.raises(UserError, match=r"Mistaken\.learn_one would never be called"):
        Mistaken(STREAM.schema, **SMALL)


def with_part(name, part):
    class Variant(BR):
        def __init__(self, schema, **settings):
            super().__init__(schema, **settings)
            setattr(self, name, part(*getattr(self, name)))

    return Variant


def test_a_plain_subclass_of_the_rule_runs():
    class Restless(Rule):
        def stability(self, scores, label, error):
            copy(self.recent_scores[0], scores, len(scores))  # as the bundled one does
            return super().stability(scores, label, error) + 1000

    assert trace_of(BR, **SMALL).samples_of("switch")
    assert trace_of(with_part("rule", Restless), **SMALL).samples_of("switch") == []


def test_a_plain_override_that_only_kernels_call_is_refused():
    class PlainEngine(NumbaEngine):
        def evaluate(self, x): ...

    with pytest.raises(UserError, match=r"PlainEngine\.evaluate is plain Python"):
        trace_of(with_part("core", PlainEngine), **SMALL)


def test_a_plain_override_inside_another_compiled_learner_is_refused():
    learner = Linear(STREAM.schema)
    learner.core = type("Idle", (type(learner.core),), {"learn": lambda *_: None})(*learner.core)
    with pytest.raises(UserError, match=r"Idle\.learn is plain Python"):
        learner.test_then_train(*STREAM.arrays())


class CountsRows(RowLearner):
    n = 0

    def predict_one(self, x):
        return 0

    def learn_one(self, x, y):
        self.record("n", self.n)
        self.n += 1


class CountsInBlocks(Learner):
    n = 0

    def predict(self, X):
        return np.zeros(len(X), int)

    def test_then_train(self, X, y):
        for _ in y:
            self.record("n", self.n)
            self.n += 1
        return self.predict(X)


class CountingBR(BR):
    def test_then_train(self, X, y):
        self.record("n", self.n_learnt)
        return super().test_then_train(X, y)


@pytest.mark.parametrize("cls", [CountsRows, CountsInBlocks, CountingBR])
@pytest.mark.parametrize("delay", [0, 100])
def test_recorded_values_are_averaged_where_they_were_learnt(cls, delay):
    ends, means = trace_of(cls, delay, **SMALL if cls is CountingBR else {}).recorded["n"]
    assert ends == list(range(100 + delay, 601, 100))
    assert means == [end - delay - 50.5 for end in ends]


@pytest.mark.parametrize(("name", "value"), [("a/../b", 1), ("", 1), ("n", [1, 2]), ("n", "x")])
def test_a_record_needs_a_plain_name_and_one_number(name, value):
    with pytest.raises(UserError, match="record"):
        CountsRows(STREAM.schema).record(name, value)


@pytest.mark.parametrize("detector", ["river.drift.KSWIN", KSWIN()])
def test_a_random_detector_gets_the_runs_seed(detector):
    assert BR(STREAM.schema, seed=7, detector=detector, **SMALL).detector.detector.seed == 7


def test_a_river_classifier_gets_the_runs_seed_in_every_part_that_has_none():
    tree = HoeffdingAdaptiveTreeClassifier(drift_detector=KSWIN(seed=3))
    seeded = RiverLearner(STREAM.schema, 7, StandardScaler() | tree).classifier[1]
    assert (seeded.seed, seeded.drift_detector.seed) == (7, 3)


def test_events_and_records_keep_their_place_when_rows_are_learnt_twice():
    class Twice(BR):
        def test_then_train(self, X, y):
            predictions = super().test_then_train(X, y)
            super().test_then_train(X, y)
            self.record("n", self.n_learnt // 2 - 1)
            return predictions

    trace = trace_of(Twice, **SMALL)
    assert 300 <= trace.samples_of("drift")[0] < 320
    assert trace.recorded["n"].values == [end - 50.5 for end in range(100, 601, 100)]


def test_a_subclass_that_learns_before_it_predicts_is_refused():
    class Leaky(BR):
        def test_then_train(self, X, y):
            super().test_then_train(X, y)
            return y

    with pytest.raises(UserError, match="seems to see the label"):
        trace_of(Leaky, **SMALL)


def test_a_method_that_is_set_on_the_object_runs():
    class Patched(BR):
        def __init__(self, schema, **settings):
            super().__init__(schema, **settings)
            self.predict = lambda X: np.ones(len(X), int)

    assert trace_of(Patched, **SMALL).predictions.all()


def setting_later(**values):
    class Later(BR):
        def __init__(self, schema, **settings):
            super().__init__(schema, **settings)
            for name, value in values.items():
                setattr(self, name, value)

    return Later


@pytest.mark.parametrize("engine", ["numba", "torch"])
def test_br_follows_a_rate_and_a_delta_that_are_set_later(engine):
    later = trace_of(setting_later(lr=0.02, delta=6), engine=engine, **SMALL)
    given = trace_of(BR, engine=engine, **SMALL | {"lr": 0.02, "delta": 6})
    assert np.array_equal(probabilities_of(later), probabilities_of(given))


def test_another_setting_that_is_set_later_is_refused():
    with pytest.raises(UserError, match=r"sets self\.ridge, which BR reads only once"):
        trace_of(setting_later(width=16, ridge=1.0), **SMALL)


def test_a_switchs_method_on_br_itself_is_refused():
    with pytest.raises(UserError, match=r"Own\.is_stable would never be called"):
        trace_of(type("Own", (BR,), {"is_stable": lambda self, errors: True}), **SMALL)


@pytest.mark.parametrize("shares", [[0.75, 0.25], {1: 0.25, 0: 0.75}])
def test_the_probabilities_of_single_rows_are_scored(shares):
    cls = type("Unsure", (CountsRows,), {"predict_proba_one": lambda self, x: shares})
    assert (probabilities_of(trace_of(cls))[:, 1] == 0.25).all()


def test_a_constructor_that_skips_its_parents_is_refused():
    with pytest.raises(UserError, match=r"must call super\(\)\.__init__"):
        trace_of(type("Bare", (CountsRows,), {"__init__": lambda self, schema, seed: None}))


def test_a_row_learner_gives_probabilities_for_no_rows_too():
    class Even(RowLearner):
        predict_one = learn_one = None

        def predict_proba_one(self, x):
            return [0.5, 0.5]

    assert Even(Schema(1, 2)).predict_proba(np.empty((0, 1))).shape == (0, 2)
