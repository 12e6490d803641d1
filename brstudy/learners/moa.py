"""Runs any CapyMOA classifier or regressor as a learner."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from brstudy.errors import UserError
from brstudy.learners.base import LabelScaleName
from brstudy.learners.templates.wrapper import ClassifierWrapper, Wrapper
from brstudy.schema import Array, Quantity, Schema
from brstudy.support.libraries import require_library

_LARGEST_VOTE = 1e300  # a nearest neighbour at distance 0 has an infinite vote


class _MoaWrapper(Wrapper):
    def __init__(self, schema: Schema, seed: int = 0) -> None:
        super().__init__(schema, seed)
        require_library("capymoa", "A MOA learner")

    @classmethod
    def libraries(cls, settings: Mapping[str, Any]) -> list[str]:
        return ["capymoa"]

    def n_bytes(self) -> int | None:
        """Return the size of the estimator as Java would serialise it."""
        from moa.core import SerializeUtils

        if self._java_learner is None:
            return super().n_bytes()
        try:
            return int(SerializeUtils.measureObjectByteSize(self._java_learner))
        except Exception:  # Java cannot serialise every learner
            return None

    def _built(self, partial_class: Any, setting: str, instance_class: Any, **target: Any) -> Any:
        """Build the estimator of `model.<setting>`. `target` is in CapyMOA's terms."""
        from capymoa.instance import Instance
        from capymoa.stream import Schema as MoaSchema

        if not callable(partial_class):
            raise UserError(
                f"model.{setting} must name a CapyMOA {setting} by its _target_, "
                "with _partial_: true."
            )
        header = MoaSchema.from_custom([f"x{j}" for j in range(len(self._columns))], **target)
        try:
            estimator = partial_class(schema=header)
        except Exception as error:  # Java's exceptions too
            raise UserError(f"Cannot build model.{setting}: {error}") from None
        self._java_learner = getattr(estimator, "moa_learner", None)
        self._unlabelled = partial(Instance.from_array, header)
        self._labelled = partial(instance_class.from_array, header)
        return estimator


class MoaLearner(_MoaWrapper, ClassifierWrapper):
    """Any CapyMOA classifier. Where it abstains, class 0 is predicted and scored.

    `classifier` is its class with `_partial_: true`, since it is built from the stream's schema.
    """

    counterparts = ("moa_arf_regressor", "moa_sgbr", "moa_soknl")

    def __init__(
        self, schema: Schema, seed: int = 0, classifier: Any = None, standardise: bool = False
    ) -> None:
        super().__init__(schema, seed)
        from capymoa.base import MOAClassifier, SKClassifier
        from capymoa.classifier import SAMkNN
        from capymoa.instance import LabeledInstance
        from moa.core import Utils

        self.classifier = self._built(
            classifier,
            "classifier",
            LabeledInstance,
            values_for_class_label=[str(label) for label in range(schema.n_classes)],
            target_type="categorical",
        )
        self.standardise = standardise
        self._has_votes = not isinstance(self.classifier, SKClassifier)
        is_sam = isinstance(self.classifier, SAMkNN)
        self._sam = _SamRepair(self.classifier, seed) if is_sam else None
        takes_likeliest = type(self.classifier).predict is MOAClassifier.predict
        self._likeliest = Utils.maxIndex if takes_likeliest else None

    def predict_one(self, x: Array) -> int:
        return int(self._answer(self.classifier.predict, x) or 0)

    def learn_one(self, x: Array, y: int) -> None:
        instance = self._labelled(x[self._columns], y)
        if self._sam:
            self.classifier.predict(instance)
        self.classifier.train(instance)

    def _answer(self, question: Callable[[Any], Any], x: Array) -> Any:
        answer = question(self._unlabelled(x[self._columns]))
        if self._sam:
            self._sam.forget_prediction()
        return answer

    def _ask(self, x: Array, votes: Array) -> int:
        found = self._answer(self.classifier.predict_proba, x) if self._has_votes else None
        predicted = int(self._likeliest(found)) if self._likeliest else self.predict_one(x)
        if found is None:
            votes[predicted] = 1
        else:  # MOA leaves out the classes that it has not met
            votes[: len(found)] = [min(max(vote, 0), _LARGEST_VOTE) for vote in memoryview(found)]
        return predicted


class MoaRegressor(_MoaWrapper):
    """Any CapyMOA regressor. Where it abstains, it is taken to predict 0.

    `regressor` is its class with `_partial_: true`, since it is built from the stream's schema.
    `standardise` and `label_scale` are as in `Learner`.
    """

    targets = (Quantity,)
    counterparts = ("moa_arf", "moa_sgbt", "moa_srp", "moa_samknn")

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        regressor: Any = None,
        standardise: bool = False,
        label_scale: LabelScaleName = "raw",
    ) -> None:
        super().__init__(schema, seed)
        from capymoa.base import MOAClassifier, MOARegressor
        from capymoa.instance import RegressionInstance
        from capymoa.regressor import SOKNL

        self.regressor = self._built(
            regressor, "regressor", RegressionInstance, target_type="numeric"
        )
        self.standardise = standardise
        self.label_scale = label_scale
        self._is_soknl = isinstance(self.regressor, SOKNL)
        self._predict = self.regressor.predict
        if isinstance(self.regressor, MOAClassifier):  # as SGBR is, whose `predict` always gives 0
            self._predict = partial(MOARegressor.predict, self.regressor)

    def predict_one(self, x: Array) -> float:
        instance = self._unlabelled(x[self._columns])
        if self._is_soknl:  # it scores each k on the row that it predicts, if that has a weight
            instance.java_instance.getData().setWeight(0.0)
        return float(self._predict(instance) or 0)

    def learn_one(self, x: Array, y: float) -> None:
        if self._is_soknl:  # it takes its latest prediction for this row's, even if labels are late
            self.predict_one(x)
        self.regressor.train(self._labelled(x[self._columns], y))


class _SamRepair:
    """A workaround for MOA's SAM-kNN, which reads a row's label while it predicts.

    It does so to keep score of its three memories. So a real prediction is removed from those
    scores, and is made once more when the label has come. Its clustering also ignores the seed,
    which is set here.
    """

    def __init__(self, classifier: Any, seed: int) -> None:
        self.learner = classifier.moa_learner
        self.scores = [self._private(f"{memory}History") for memory in ("stm", "ltm", "cm")]
        self._private("random").setSeed(seed)

    def forget_prediction(self) -> None:
        for scores in self.scores:
            scores.pop()

    def _private(self, name: str) -> Any:
        field = self.learner.getClass().getDeclaredField(name)
        field.setAccessible(True)
        return field.get(self.learner)
