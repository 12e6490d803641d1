"""Runs any River classifier as a learner."""

from typing import Any

import numpy as np
from river.base import Classifier

from brstudy.errors import UserError
from brstudy.kernels.distributions import FLOOR
from brstudy.learners.base import RowLearner
from brstudy.learners.steps import Cast
from brstudy.schema import Array, Schema


class RiverLearner(RowLearner):
    """Any River classifier. Where it abstains, class 0 is predicted and scored.

    Parameters
    ----------
    schema, seed
        As for `Learner`. A config gives the seed to the classifier, if that takes one.
    classifier
        It is cloned, and reads the features by position.
    standardise
        Whether it gets standardised features instead of raw ones.

    Examples
    --------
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
        self.classifier, self.standardise = classifier.clone(), standardise

    def predict_one(self, x: Array) -> int:
        return int(self.classifier.predict_one(dict(enumerate(x.tolist()))) or 0)

    def predict_proba(self, X: Array) -> Array:
        return self._cast_rows(X).probabilities

    def learn_one(self, x: Array, y: int) -> None:
        self.classifier.learn_one(dict(enumerate(x.tolist())), y)

    def _cast_rows(self, X: Array) -> Cast:
        """A forest is slow, so it is asked once if its prediction is just its likeliest class."""
        n_classes = self.schema.n_classes
        predictions, shares = np.zeros(len(X), np.int64), np.zeros((len(X), n_classes))
        takes_likeliest = type(self.classifier).predict_one is Classifier.predict_one
        for i, x in enumerate(X):
            try:
                found = self.classifier.predict_proba_one(dict(enumerate(x.tolist())))
            except NotImplementedError:
                found = {self.predict_one(x): 1.0}
            if takes_likeliest:
                predictions[i] = max(found, key=found.get, default=0)
            else:
                predictions[i] = self.predict_one(x)
            for label, share in found.items():
                shares[i, int(label)] = share
        shares[~(shares.sum(axis=1) > 0)] = 1  # it abstained
        shares /= shares.sum(axis=1, keepdims=True)
        return Cast(predictions, FLOOR + (1 - n_classes * FLOOR) * shares)
