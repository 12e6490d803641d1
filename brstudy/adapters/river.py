"""River classifiers that take features and classes as they appear.

A network has a fixed size, so slots are reserved. When they run out, a larger learner is built
and trained on the latest samples again.
"""

from collections import deque
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np
from river import base

from brstudy.features.pipeline import Pipeline
from brstudy.learners.abr import ABR
from brstudy.learners.abr import defaults as abr_defaults
from brstudy.learners.br import BR
from brstudy.learners.br import defaults as br_defaults
from brstudy.schema import Array, Schema
from brstudy.support.settings import checked

FeatureDict = Mapping[Any, Any]


class _GrowingClassifier(base.Classifier):
    _learner_class: ClassVar[Any]

    def __init__(self, seed: Any, replay: int) -> None:
        self.seed = seed
        self.replay = replay
        self._features: dict[Hashable, int] = {}
        self._classes: dict[Any, int] = {}
        self._recent: deque[tuple[Array, int]] = deque(maxlen=replay)
        self._learner: Pipeline | None = None
        self._settings()  # refuses a bad setting now, and not at the first sample

    @property
    def _multiclass(self) -> bool:
        return True

    @classmethod
    def _unit_test_params(cls) -> Any:
        yield {"depth": 2, "width": 32, "replay": 100}

    def learn_one(self, x: FeatureDict, y: Any) -> None:
        new = sorted(x.keys() - self._features.keys(), key=repr)
        features = self._features | {name: i for i, name in enumerate(new, len(self._features))}
        row = _row(x, features, len(features))
        self._features = features
        label = self._classes.setdefault(y, len(self._classes))
        schema = self._learner.schema if self._learner else Schema(0, 0)
        if self._learner is None or len(features) > schema.n_features or label >= schema.n_classes:
            self._learner = self._enlarged(schema)
        self._recent.append((row, label))
        self._train(self._learner, [(row, label)])

    def predict_proba_one(self, x: FeatureDict, **_: Any) -> dict[Any, float]:
        if self._learner is None:
            return {}
        row = _row(x, self._features, self._learner.schema.n_features)
        shares = self._learner.predict_proba(row[None])[0, : len(self._classes)]
        return dict(zip(self._classes, (shares / shares.sum()).tolist(), strict=True))

    def _settings(self) -> dict[str, Any]:
        names = [name for name in self._get_params() if name not in ("seed", "replay")]
        return checked(self._learner_class, {name: getattr(self, name) for name in names})

    def _enlarged(self, old: Schema) -> Pipeline:
        def capacity(needed: int, had: int) -> int:  # doubling keeps the rebuilds few
            return had if needed <= had else max(needed, 2 * had)

        schema = Schema(
            capacity(max(len(self._features), 1), old.n_features),
            capacity(max(len(self._classes), 2), old.n_classes),
        )
        learner = Pipeline.of(self._learner_class, schema, self.seed, **self._settings())
        self._train(learner, list(self._recent))
        return learner

    @staticmethod
    def _train(learner: Pipeline, samples: list[tuple[Array, int]]) -> None:
        X = np.zeros((len(samples), learner.schema.n_features))
        for padded, (row, _) in zip(X, samples, strict=True):
            padded[: len(row)] = row
        learner.test_then_train(X, np.array([label for _, label in samples], np.int64))
        learner.take_events()


def _row(x: FeatureDict, features: Mapping[Hashable, int], size: int) -> Array:
    """Lay out a dict as a row. As in River, an absent feature is zero; None and NaN are gaps."""
    row = np.zeros(size)
    for name, value in x.items():
        if isinstance(value, str):
            raise ValueError(f"The feature {name!r} is text. Put a OneHotEncoder before it.")
        if name in features:
            row[features[name]] = np.nan if value is None else value
    return row


class RiverBRClassifier(_GrowingClassifier):
    """BR as a River classifier.

    Parameters
    ----------
    delta
        δ: RLS gives way to gradient descent once the blocks' error rates vary by at most this.
    lr
        The rate of gradient descent.
    block_size, n_blocks
        The paper's M and m: stability is judged on the last m blocks of M samples.
    depth, width
        The number of hidden layers, and of units in each.
    ridge
        The penalty of the least-squares fit.
    detector
        `"hddm_a"`, `"hddm_w"`, `"periodic"`, `"none"`, or a River drift detector.
    stability
        Whether δ bounds the `"std"` or the `"variance"` of the error rates, in points.
    calibrate
        Whether to rescale the output layer at the switch to gradient descent.
    replay
        How many samples are kept, to train a larger network when new features or classes come.
    seed
        The seed of the initial weights.
    forgetting
        The factor by which a sample's weight in the least-squares fit falls with each later one.
    switch
        A `Switch` that decides when RLS mode ends, in place of δ.

    Examples
    --------
    >>> model = RiverBRClassifier()
    >>> for step in range(300):
    ...     model.learn_one({"level": step % 10}, "high" if step % 10 > 4 else "low")
    >>> model.predict_one({"level": 9})
    'high'
    """

    _learner_class = BR

    def __init__(
        self,
        delta: float = br_defaults.DELTA,
        lr: float = br_defaults.LR,
        block_size: int = br_defaults.BLOCK_SIZE,
        n_blocks: int = br_defaults.N_BLOCKS,
        depth: int = br_defaults.DEPTH,
        width: int = br_defaults.WIDTH,
        ridge: float = br_defaults.RIDGE,
        detector: Any = br_defaults.DETECTOR,
        stability: str = br_defaults.STABILITY,
        calibrate: bool = br_defaults.CALIBRATE,
        replay: int = 5000,
        seed: int | None = 0,
        forgetting: float = br_defaults.FORGETTING,
        switch: Any = None,
    ) -> None:
        self.delta = delta
        self.lr = lr
        self.block_size = block_size
        self.n_blocks = n_blocks
        self.depth = depth
        self.width = width
        self.ridge = ridge
        self.detector = detector
        self.stability = stability
        self.calibrate = calibrate
        self.forgetting = forgetting
        self.switch = switch
        super().__init__(seed, replay)


class RiverABRClassifier(_GrowingClassifier):
    """Adaptive BR as a River classifier.

    Parameters
    ----------
    lr
        The rate of the network's gradient descent.
    stack_lr
        How fast the weights of the experts may wander.
    depth, width
        The network's number of hidden layers, and of units in each.
    history
        Whether earlier rows and labels are among its inputs. Turn it off for shuffled rows.
    replay
        How many samples are kept, to train a larger network when new features or classes come.
    seed
        The seed of the initial weights.

    Examples
    --------
    >>> model = RiverABRClassifier()
    >>> for step in range(300):
    ...     model.learn_one({"level": step % 10}, "high" if step % 10 > 4 else "low")
    >>> model.predict_one({"level": 9})
    'high'
    """

    _learner_class = ABR

    def __init__(
        self,
        lr: float = abr_defaults.LR,
        stack_lr: float = abr_defaults.STACK_LR,
        depth: int = abr_defaults.DEPTH,
        width: int = abr_defaults.WIDTH,
        replay: int = 5000,
        seed: int | None = 0,
        history: bool = abr_defaults.HISTORY,
    ) -> None:
        self.lr = lr
        self.stack_lr = stack_lr
        self.depth = depth
        self.width = width
        self.history = history
        super().__init__(seed, replay)
