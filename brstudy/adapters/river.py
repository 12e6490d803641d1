"""River classifiers and regressors that take features and classes as they appear.

A network has a fixed size, so slots are reserved. When they run out, a larger learner is built
and trained on the latest samples again.
"""

from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from river import base

from brstudy.adapters.coverage import quantity_at
from brstudy.features.pipeline import Pipeline
from brstudy.learners.abr import ABR
from brstudy.learners.abr import defaults as abr_defaults
from brstudy.learners.br import BR
from brstudy.learners.br import defaults as br_defaults
from brstudy.learners.steps import Predictions
from brstudy.schema import COVERAGE, Array, Classes, Rows, Schema, Target
from brstudy.support.settings import checked

FeatureDict = Mapping[Any, Any]
_OWN_SETTINGS = ("seed", "replay", "coverage")  # the others are the learner's


class _GrowingEstimator(base.Estimator):
    """The base of a dataclass, whose fields are the settings."""

    _learner_class: ClassVar[Any]
    seed: Any
    replay: int

    def __post_init__(self) -> None:
        self._features: dict[Hashable, int] = {}
        self._recent: deque[tuple[Array, Any]] = deque(maxlen=self.replay)
        self._learner: Pipeline | None = None
        self._settings()  # refuses a bad setting now, and not at the first sample

    @classmethod
    def _unit_test_params(cls) -> Any:
        yield {"depth": 2, "width": 32, "replay": 100}

    def _take_row(self, x: FeatureDict) -> Array:
        """Lay out a row that is to be learnt, and give its new features their places."""
        new = sorted(x.keys() - self._features.keys(), key=repr)
        features = self._features | {name: i for i, name in enumerate(new, len(self._features))}
        row = _row(x, features, len(features))
        self._features = features
        return row

    def _learn(self, row: Array, label: Any, target: Target) -> None:
        """Learn a sample, with a learner that has room for its features and for `target`."""
        old = self._learner.schema if self._learner else Schema(0, target=target)
        if self._learner is None or len(row) > old.n_features or target != old.target:
            schema = Schema(_capacity(max(len(row), 1), old.n_features), target=target)
            learner = Pipeline.of(self._learner_class, schema, self.seed, **self._settings())
            self._train(learner, list(self._recent))
            self._learner = learner
        self._recent.append((row, label))
        self._train(self._learner, [(row, label)])

    def _prediction(self, x: FeatureDict) -> Predictions | None:
        if self._learner is None:
            return None
        row = _row(x, self._features, self._learner.schema.n_features)
        return self._learner.predict_rows(self._learner.checked(Rows.plain(row[None])))

    def _settings(self) -> dict[str, Any]:
        names = [name for name in self._get_params() if name not in _OWN_SETTINGS]
        return checked(self._learner_class, {name: getattr(self, name) for name in names})

    @staticmethod
    def _train(learner: Pipeline, samples: list[tuple[Array, Any]]) -> None:
        X = np.zeros((len(samples), learner.schema.n_features))
        for padded, (row, _) in zip(X, samples, strict=True):
            padded[: len(row)] = row
        labels: Array = np.array([label for _, label in samples], learner.schema.target.label_type)
        learner.test_then_train(X, labels)
        learner.take_events()


class _GrowingClassifier(_GrowingEstimator, base.Classifier):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._classes: dict[Any, int] = {}

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: FeatureDict, y: Any) -> None:
        """Learn that the sample `x` has the class `y`, which may be a new one."""
        row = self._take_row(x)
        label = self._classes.setdefault(y, len(self._classes))
        had = self._learner.schema.n_classes if self._learner else 0
        self._learn(row, label, Classes(_capacity(max(len(self._classes), 2), had)))

    def predict_proba_one(self, x: FeatureDict, **_: Any) -> dict[Any, float]:
        """Return a dict of each class's probability, which is empty before the first label.

        River's `predict_one(x)` returns the most probable of these classes.
        """
        predicted = self._prediction(x)
        if predicted is None:
            return {}
        shares = predicted.outputs[0, : len(self._classes)]
        return dict(zip(self._classes, (shares / shares.sum()).tolist(), strict=True))


class _GrowingRegressor(_GrowingEstimator, base.Regressor):
    coverage: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._target = quantity_at(self.coverage)

    def learn_one(self, x: FeatureDict, y: Any) -> None:
        """Learn that the sample `x` has the number `y` as its label."""
        label = self._target.checked(y).item()  # first, so that a bad one changes nothing
        self._learn(self._take_row(x), label, self._target)

    def predict_one(self, x: FeatureDict, **_: Any) -> float:
        """Return the predicted number. Before the first label, it is 0."""
        predicted = self._prediction(x)
        return float(predicted.labels[0]) if predicted else 0.0

    def predict_interval_one(self, x: FeatureDict) -> tuple[float, float]:
        """Return the interval's low and high end. Before the first label, they are infinite."""
        predicted = self._prediction(x)
        low, high = predicted.outputs[0].tolist() if predicted else (-np.inf, np.inf)
        return low, high


def _capacity(needed: int, had: int) -> int:
    return had if needed <= had else max(needed, 2 * had)  # doubling keeps the rebuilds few


def _row(x: FeatureDict, features: Mapping[Hashable, int], size: int) -> Array:
    """Lay out a dict as a row. As in River, an absent feature is zero; None and NaN are gaps."""
    row = np.zeros(size)
    for name, value in x.items():
        if isinstance(value, str):
            raise ValueError(f"The feature {name!r} is text. Put a OneHotEncoder before it.")
        if name in features:
            row[features[name]] = np.nan if value is None else value
    return row


_BR_DESCRIPTION = """\
BR is a neural network with two ways to learn. It starts by fitting its output layer alone, by
    recursive least squares (RLS). Once its error rate is stable, it trains all layers by gradient
    descent, and it returns to RLS when it detects a drift.

    Parameters
    ----------
    delta
        The threshold δ. RLS gives way to gradient descent once the error rates of the latest blocks
        of samples vary by at most this, in percentage points.
    lr
        The learning rate of gradient descent.
    block_size, n_blocks
        Stability is judged on the last `n_blocks` blocks of `block_size` samples each. The paper
        calls them m and M.
    depth, width
        The number of hidden layers, and of units in each.
    ridge
        The penalty of the least-squares fit.
    detector
        The drift detector: `"hddm_a"`, `"hddm_w"`, `"periodic"`, `"none"`, or one from River.
    stability
        Whether δ bounds the `"std"` or the `"variance"` of those error rates.
    calibrate
        Whether to rescale the output layer at the switch to gradient descent, so that the first
        steps do not damage a good fit. It applies only to classes.
    replay
        How many samples are kept, to train a larger network when new features or classes come.
    seed
        The seed of the initial weights.
    forgetting
        The factor by which a sample's weight in the least-squares fit falls with each later one.
        At 1, nothing is forgotten.
    switch
        A `Switch` that decides when RLS mode ends, in place of δ."""


@dataclass(eq=False, repr=False)
class _BRSettings(_GrowingEstimator):
    """The settings that BR's classifier and regressor share."""

    _learner_class = BR

    delta: float = br_defaults.DELTA
    lr: float = br_defaults.LR
    block_size: int = br_defaults.BLOCK_SIZE
    n_blocks: int = br_defaults.N_BLOCKS
    depth: int = br_defaults.DEPTH
    width: int = br_defaults.WIDTH
    ridge: float = br_defaults.RIDGE
    detector: Any = br_defaults.DETECTOR
    stability: str = br_defaults.STABILITY
    calibrate: bool = br_defaults.CALIBRATE
    replay: int = 5000
    seed: int | None = 0
    forgetting: float = br_defaults.FORGETTING
    switch: Any = None


class RiverBRClassifier(_GrowingClassifier, _BRSettings):
    __doc__ = f"""BR as a River classifier.

    {_BR_DESCRIPTION}

    Examples
    --------
    >>> model = RiverBRClassifier()
    >>> for step in range(300):
    ...     model.learn_one({{"level": step % 10}}, "high" if step % 10 > 4 else "low")
    >>> model.predict_one({{"level": 9}})
    'high'
    """


@dataclass(eq=False, repr=False)
class RiverBRRegressor(_GrowingRegressor, _BRSettings):
    __doc__ = f"""BR as a River regressor.

    {_BR_DESCRIPTION}
    coverage
        The share of the true labels that should fall within the predicted intervals.

    Examples
    --------
    >>> model = RiverBRRegressor()
    >>> for step in range(500):
    ...     model.learn_one({{"level": step % 10}}, 100 + 10 * (step % 10))
    >>> round(model.predict_one({{"level": 0}}), -1)
    100.0
    """

    coverage: float = COVERAGE


_ABR_DESCRIPTION = """\
ABR runs least squares, a neural network, boosted trees and a few cheap experts side by side,
    and learns which of them to believe.

    Parameters
    ----------
    lr
        The learning rate of the network's gradient descent.
    stack_lr
        How fast the weight that each expert gets may change.
    depth, width
        The network's number of hidden layers, and of units in each.
    history
        Whether earlier rows and labels are among its inputs. Turn it off for shuffled rows.
    replay
        How many samples are kept, to train a larger network when new features or classes come.
    seed
        The seed of the initial weights."""


@dataclass(eq=False, repr=False)
class _ABRSettings(_GrowingEstimator):
    """The settings that ABR's classifier and regressor share."""

    _learner_class = ABR

    lr: float = abr_defaults.LR
    stack_lr: float = abr_defaults.STACK_LR
    depth: int = abr_defaults.DEPTH
    width: int = abr_defaults.WIDTH
    replay: int = 5000
    seed: int | None = 0
    history: bool = abr_defaults.HISTORY


class RiverABRClassifier(_GrowingClassifier, _ABRSettings):
    __doc__ = f"""Adaptive BR as a River classifier.

    {_ABR_DESCRIPTION}

    Examples
    --------
    >>> model = RiverABRClassifier()
    >>> for step in range(300):
    ...     model.learn_one({{"level": step % 10}}, "high" if step % 10 > 4 else "low")
    >>> model.predict_one({{"level": 9}})
    'high'
    """


@dataclass(eq=False, repr=False)
class RiverABRRegressor(_GrowingRegressor, _ABRSettings):
    __doc__ = f"""Adaptive BR as a River regressor.

    {_ABR_DESCRIPTION}
    coverage
        The share of the true labels that should fall within the predicted intervals.

    Examples
    --------
    >>> model = RiverABRRegressor()
    >>> for step in range(500):
    ...     model.learn_one({{"level": step % 10}}, 100 + 10 * (step % 10))
    >>> round(model.predict_one({{"level": 0}}), -1)
    100.0
    """

    coverage: float = COVERAGE
