"""Runs any River classifier as a learner."""

from typing import Any

from brstudy.errors import UserError
from brstudy.learners.base import RowLearner
from brstudy.schema import Array, Schema


class RiverLearner(RowLearner):
    """Features are keyed by position. Where River abstains, class 0 is predicted and scored."""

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

    def learn_one(self, x: Array, y: int) -> None:
        self.classifier.learn_one(dict(enumerate(x.tolist())), y)
