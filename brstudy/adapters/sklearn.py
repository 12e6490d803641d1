"""scikit-learn classifiers and regressors. Features are scaled inside, and NaN marks a gap."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from brstudy.adapters.coverage import quantity_at
from brstudy.features.pipeline import Pipeline
from brstudy.learners.abr import ABR
from brstudy.learners.abr import defaults as abr_defaults
from brstudy.learners.br import BR
from brstudy.learners.br import defaults as br_defaults
from brstudy.learners.steps import Predictions
from brstudy.schema import COVERAGE, Array, Classes, Rows, Schema, Target
from brstudy.support.settings import checked


class _OnlineEstimator(BaseEstimator):
    _learner: ClassVar[Any]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib may hand back read-only memory maps, and even predicting needs scratch arrays.
        super().__setstate__(copy.deepcopy(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validated(self, X: Any, **options: Any) -> Any:
        return validate_data(self, X, ensure_all_finite="allow-nan", dtype=np.float64, **options)

    def _predictions(self, X: Any) -> Predictions:
        check_is_fitted(self)
        rows = Rows.plain(self._validated(X, reset=False))
        return self.learner_.predict_rows(self.learner_.checked(rows))

    def _build(self, target: Target) -> None:
        settings = self.get_params(deep=False)
        settings.pop("coverage", None)  # it is part of the target
        seed = settings.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        plain = {key: v.item() if isinstance(v, np.generic) else v for key, v in settings.items()}
        schema = Schema(self.n_features_in_, target=target)
        self.learner_ = Pipeline.of(self._learner, schema, seed, **checked(self._learner, plain))

    def _train(self, X: Array, labels: Array) -> Self:
        self.learner_.test_then_train(X, labels)
        self.learner_.take_events()
        return self


class _OnlineClassifier(ClassifierMixin, _OnlineEstimator):
    def fit(self, X: Any, y: Any) -> Self:
        """Forget what was learnt, and learn the rows in one pass, in their order."""
        X, y = self._validated(X, y=y, reset=True)
        check_classification_targets(y)
        self._start(unique_labels(y))
        return self._learn(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more rows. The first call must list all `classes` that will ever occur."""
        first = not hasattr(self, "learner_")
        X, y = self._validated(X, y=y, reset=first)
        check_classification_targets(y)
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if first:
            self._start(unique_labels(classes))
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise ValueError(f"classes={classes} differs from the first call's {self.classes_}.")
        return self._learn(X, y)

    def predict(self, X: Any) -> Array:
        """Return each row's class, without learning from it."""
        positions = self._predictions(X).labels
        return self.classes_[positions]

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probabilities, with the classes in the order of `classes_`."""
        return self._predictions(X).outputs

    def _start(self, classes: Array) -> None:
        self._build(Classes(len(classes)))
        self.classes_ = classes

    def _learn(self, X: Array, y: Array) -> Self:
        unknown = np.setdiff1d(y, self.classes_)
        if len(unknown):
            raise ValueError(f"The labels {unknown} are not among the classes {self.classes_}.")
        return self._train(X, np.searchsorted(self.classes_, y))


class _OnlineRegressor(RegressorMixin, _OnlineEstimator):
    coverage: float

    def fit(self, X: Any, y: Any) -> Self:
        """Forget what was learnt, and learn the rows in one pass, in their order."""
        return self._learn(X, y, afresh=True)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn more rows, and keep what was learnt before."""
        return self._learn(X, y, afresh=not hasattr(self, "learner_"))

    def predict(self, X: Any) -> Array:
        """Return each row's predicted number, without learning from it."""
        return self._predictions(X).labels

    def predict_interval(self, X: Any) -> Array:
        """Return the low and the high end of each row's interval, in two columns."""
        return self._predictions(X).outputs

    def _learn(self, X: Any, y: Any, afresh: bool) -> Self:
        X, y = self._validated(X, y=y, y_numeric=True, reset=afresh)
        if afresh:
            self._build(quantity_at(self.coverage))
        return self._train(X, y)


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
    engine, device
        The engine that computes the network is `"numba"` or `"torch"`. Only torch uses `device`.
    random_state
        The seed of the initial weights.
    forgetting
        The factor by which a sample's weight in the least-squares fit falls with each later one.
        At 1, nothing is forgotten.
    switch
        A `Switch` that decides when RLS mode ends, in place of δ."""


@dataclass(eq=False, repr=False)
class _BRSettings(_OnlineEstimator):
    """The settings that BR's classifier and regressor share."""

    _learner = BR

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
    engine: str = br_defaults.ENGINE
    device: str = br_defaults.DEVICE
    random_state: Any = 0
    forgetting: float = br_defaults.FORGETTING
    switch: Any = None


class BRClassifier(_OnlineClassifier, _BRSettings):
    __doc__ = f"""BR as a scikit-learn classifier. `fit` is one pass in row order.

    {_BR_DESCRIPTION}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> model = BRClassifier().fit(X, np.where(X[:, 0] > 0, "up", "down"))
    >>> model.predict([[2.0, 0.0], [-2.0, np.nan]]).tolist()
    ['up', 'down']
    """


@dataclass(eq=False, repr=False)
class BRRegressor(_OnlineRegressor, _BRSettings):
    __doc__ = f"""BR as a scikit-learn regressor. `fit` is one pass in row order.

    {_BR_DESCRIPTION}
    coverage
        The share of the true labels that should fall within the predicted intervals.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 2))
    >>> model = BRRegressor().fit(X, 100 + 10 * X[:, 0] + X[:, 1])
    >>> model.predict([[1.0, 0.0]]).round(-1).tolist()
    [110.0]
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
    random_state
        The seed of the initial weights."""


@dataclass(eq=False, repr=False)
class _ABRSettings(_OnlineEstimator):
    """The settings that ABR's classifier and regressor share."""

    _learner = ABR

    lr: float = abr_defaults.LR
    stack_lr: float = abr_defaults.STACK_LR
    depth: int = abr_defaults.DEPTH
    width: int = abr_defaults.WIDTH
    random_state: Any = 0
    history: bool = abr_defaults.HISTORY


class ABRClassifier(_OnlineClassifier, _ABRSettings):
    __doc__ = f"""Adaptive BR as a scikit-learn classifier. `fit` is one pass in row order.

    {_ABR_DESCRIPTION}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> model = ABRClassifier().fit(X, np.where(X[:, 0] > 0, "up", "down"))
    >>> model.predict([[2.0, 0.0], [-2.0, np.nan]]).tolist()
    ['up', 'down']
    """


@dataclass(eq=False, repr=False)
class ABRRegressor(_OnlineRegressor, _ABRSettings):
    __doc__ = f"""Adaptive BR as a scikit-learn regressor. `fit` is one pass in row order.

    {_ABR_DESCRIPTION}
    coverage
        The share of the true labels that should fall within the predicted intervals.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 2))
    >>> model = ABRRegressor().fit(X, 100 + 10 * X[:, 0] + X[:, 1])
    >>> model.predict([[1.0, 0.0]]).round(-1).tolist()
    [110.0]
    """

    coverage: float = COVERAGE
