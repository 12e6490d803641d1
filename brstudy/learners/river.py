"""Runs any River classifier or regressor as a learner."""

from typing import Any

from river.base import Classifier

from brstudy.errors import UserError
from brstudy.learners.base import LabelScaleName
from brstudy.learners.templates.wrapper import ClassifierWrapper, Wrapper
from brstudy.schema import Array, Quantity, Schema
from brstudy.support.seeding import seeded_clone


class _RiverWrapper(Wrapper):
    def _adopted(self, estimator: Any, setting: str, seed: int) -> Any:
        """Return a clone of the estimator, which the config has under `setting`."""
        names = self.schema.feature_names or range(self.schema.n_features)
        self._keys = [names[position] for position in self._columns]
        _refuse_named_categories(estimator._get_params(), self.schema.feature_names, setting)
        return seeded_clone(estimator, seed)

    def _named(self, x: Array) -> dict[Any, float]:
        return dict(zip(self._keys, x[self._columns].tolist(), strict=True))


class RiverLearner(_RiverWrapper, ClassifierWrapper):
    """Any River classifier. Where it abstains, class 0 is predicted and scored.

    Parameters
    ----------
    schema, seed
        These are `Learner`'s. A classifier that takes a seed, and has none, gets this one.
    classifier
        It is cloned, and reads a table's features by name, and any others by position.
    standardise
        Whether it gets standardised features instead of raw ones.

    Examples
    --------
    >>> import numpy as np
    >>> from river.naive_bayes import GaussianNB
    >>> learner = RiverLearner(Schema(1, 2), classifier=GaussianNB())
    >>> _ = learner.test_then_train(np.array([[0.0], [9], [1], [8]]), np.array([0, 1, 0, 1]))
    >>> learner.predict(np.array([[8.5]]))
    array([1])
    """

    counterparts = ("river_arf_regressor", "river_ht_regressor", "river_hat_regressor")

    def __init__(
        self, schema: Schema, seed: int = 0, classifier: Any = None, standardise: bool = False
    ) -> None:
        super().__init__(schema, seed)
        if not hasattr(classifier, "predict_one"):
            raise UserError("model.classifier must name a River classifier by its _target_.")
        if schema.n_classes > 2 and not classifier._multiclass:
            raise UserError(f"{classifier} takes two classes; the stream has {schema.n_classes}.")
        self.classifier = self._adopted(classifier, "classifier", seed)
        self.standardise = standardise

    def predict_one(self, x: Array) -> int:
        return int(self.classifier.predict_one(self._named(x)) or 0)

    def learn_one(self, x: Array, y: int) -> None:
        self.classifier.learn_one(self._named(x), y)

    def _ask(self, x: Array, votes: Array) -> int:
        try:
            found = self.classifier.predict_proba_one(self._named(x))
        except NotImplementedError:
            found = {self.predict_one(x): 1.0}
        for label, share in found.items():
            votes[int(label)] = share
        if type(self.classifier).predict_one is Classifier.predict_one:  # the likeliest class
            return max(found, key=found.get, default=0)
        return self.predict_one(x)


class RiverRegressor(_RiverWrapper):
    """Any River regressor. Where it abstains, it is taken to predict 0.

    Parameters
    ----------
    schema, seed
        These are `Learner`'s. A regressor that takes a seed, and has none, gets this one.
    regressor
        It is cloned, and reads a table's features by name, and any others by position.
    standardise
        Whether it gets standardised features instead of raw ones.
    label_scale
        The form in which it gets the labels, as in `Learner`.

    Examples
    --------
    >>> import numpy as np
    >>> from river.neighbors import KNNRegressor
    >>> learner = RiverRegressor(Schema(1, target=Quantity()), regressor=KNNRegressor(1))
    >>> _ = learner.test_then_train(np.array([[0.0], [9]]), np.array([10.0, 20]))
    >>> learner.predict(np.array([[8.5]]))
    array([20.])
    """

    targets = (Quantity,)
    counterparts = ("river_arf", "river_ht", "river_hat", "river_lb", "river_srp")

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        regressor: Any = None,
        standardise: bool = False,
        label_scale: LabelScaleName = "raw",
    ) -> None:
        super().__init__(schema, seed)
        if not hasattr(regressor, "predict_one") or isinstance(regressor, Classifier):
            raise UserError("model.regressor must name a River regressor by its _target_.")
        self.regressor = self._adopted(regressor, "regressor", seed)
        self.standardise = standardise
        self.label_scale = label_scale

    def predict_one(self, x: Array) -> float:
        return float(self.regressor.predict_one(self._named(x)) or 0)

    def learn_one(self, x: Array, y: float) -> None:
        self.regressor.learn_one(self._named(x), y)


def _refuse_named_categories(settings: Any, feature_names: tuple[str, ...], key: str) -> None:
    """Refuse a setting that names a column which became indicators: River would ignore it."""
    if isinstance(settings, dict):
        settings = list(settings.values())
    if isinstance(settings, list | tuple | set):
        for each in settings:
            _refuse_named_categories(each, feature_names, key)
    elif isinstance(settings, str) and settings not in feature_names:
        for name in feature_names:
            if name.startswith(f"{settings}="):
                raise UserError(
                    f"model.{key} names the column '{settings}', which it gets as indicators "
                    f"such as '{name}'. Name those, or leave the column out with dataset.drop."
                )
