"""Runs any River classifier as a learner."""

from typing import Any

from river.base import Classifier

from brstudy.errors import UserError
from brstudy.learners.templates.wrapper import ClassifierWrapper
from brstudy.schema import Array, Schema
from brstudy.support.seeding import seeded_clone


class RiverLearner(ClassifierWrapper):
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

    def __init__(
        self, schema: Schema, seed: int = 0, classifier: Any = None, standardise: bool = False
    ) -> None:
        super().__init__(schema, seed)
        if not hasattr(classifier, "predict_one"):
            raise UserError("model.classifier must name a River classifier by its _target_.")
        if schema.n_classes > 2 and not classifier._multiclass:
            raise UserError(f"{classifier} takes two classes; the stream has {schema.n_classes}.")
        self.classifier = seeded_clone(classifier, seed)
        self.standardise = standardise
        _refuse_named_categories(classifier._get_params(), schema.feature_names)
        names = schema.feature_names or range(schema.n_features)
        self._keys = [names[position] for position in self._columns]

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

    def _named(self, x: Array) -> dict[Any, float]:
        return dict(zip(self._keys, x[self._columns].tolist(), strict=True))


def _refuse_named_categories(settings: Any, feature_names: tuple[str, ...]) -> None:
    """Refuse a setting that names a column which became indicators: River would ignore it."""
    if isinstance(settings, dict):
        settings = list(settings.values())
    if isinstance(settings, list | tuple | set):
        for each in settings:
            _refuse_named_categories(each, feature_names)
    elif isinstance(settings, str) and settings not in feature_names:
        for name in feature_names:
            if name.startswith(f"{settings}="):
                raise UserError(
                    f"model.classifier names the column '{settings}', which it gets as indicators "
                    f"such as '{name}'. Name those, or leave the column out with dataset.drop."
                )
