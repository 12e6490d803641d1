"""How a journal stores labels and answers, whichever of the service's models gave them."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from brstudy.decision import Decision
from brstudy.learners.steps import Predictions
from brstudy.saved_models.answer_forms import AnswerForm, QuantityForm
from brstudy.schema import Quantity, Target
from brstudy.server.entries import as_text
from brstudy.server.journal import Journal
from brstudy.tabular.columns import Label


class Codebook(ABC):
    def __init__(self, target: Target) -> None:
        self._type = stored_type(target)

    @abstractmethod
    def include(self, form: AnswerForm) -> None:
        """Make room for all that a model can answer."""

    @abstractmethod
    def code(self, label: Label) -> float | None:
        """Return a label's code, or None for a class that it does not have."""

    @abstractmethod
    def stored(self, form: AnswerForm, predicted: Predictions) -> list[tuple[float, bytes]]:
        """Return a model's answers, each as its prediction's code and its outputs."""

    @abstractmethod
    def answer(self, prediction: Any, outputs: bytes) -> tuple[Label, dict[Label, float]]:
        """Return a stored answer's label and its outputs by name."""

    def decision_of(self, target: Any, form: AnswerForm) -> Decision | None:
        """Return a model's stated decision in terms of the codes."""
        return target.decision

    def _zipped(self, predicted: Predictions) -> list[tuple[float, bytes]]:
        outputs = (row.tobytes() for row in predicted.outputs.astype(self._type, copy=False))
        return list(zip(predicted.labels.tolist(), outputs, strict=True))


class ClassCodebook(Codebook):
    """Numbers the classes of all models. A class that a model lacks has NaN among its outputs."""

    def __init__(self, target: Target, journal: Journal) -> None:
        super().__init__(target)
        self._journal = journal
        self._classes: list[Label] = []
        self._codes: dict[Label, int] = {}
        self._add(map(json.loads, journal.classes()))

    def include(self, form: AnswerForm) -> None:
        if new := [label for label in form.classes if label not in self._codes]:
            self._journal.add_classes(map(as_text, new))
            self._add(new)

    def code(self, label: Label) -> float | None:
        return self._codes.get(label)

    def stored(self, form: AnswerForm, predicted: Predictions) -> list[tuple[float, bytes]]:
        classes = form.classes
        own = predicted.outputs[:, : len(classes)]
        if classes == self._classes[: len(classes)]:
            return self._zipped(Predictions(predicted.labels, own))
        self.include(form)
        codes = np.array([self._codes[label] for label in classes])
        outputs = np.full((len(own), codes.max() + 1), np.nan)
        outputs[:, codes] = own
        return self._zipped(Predictions(codes[predicted.labels], outputs))

    def answer(self, prediction: Any, outputs: bytes) -> tuple[Label, dict[Label, float]]:
        shares = zip(self._classes, np.frombuffer(outputs, self._type).tolist(), strict=False)
        known = {label: share for label, share in shares if not math.isnan(share)}
        return self._classes[prediction], known

    def decision_of(self, target: Any, form: AnswerForm) -> Decision | None:
        if target.decision is None:
            return None
        return target.decision.renumbered([self._codes[label] for label in form.classes])

    def _add(self, labels: Iterable[Label]) -> None:
        for label in labels:
            self._codes[label] = len(self._classes)
            self._classes.append(label)


class QuantityCodebook(Codebook):
    def include(self, form: AnswerForm) -> None:
        """Do nothing, since a number is its own code."""

    def code(self, label: Label) -> float | None:
        return float(label)

    def stored(self, form: AnswerForm, predicted: Predictions) -> list[tuple[float, bytes]]:
        return self._zipped(predicted)

    def answer(self, prediction: Any, outputs: bytes) -> tuple[Label, dict[Label, float]]:
        ends = np.frombuffer(outputs, self._type).tolist()
        return float(prediction), dict(zip(QuantityForm.output_names, ends, strict=True))


def codebook_of(target: Target, journal: Journal) -> Codebook:
    if isinstance(target, Quantity):
        return QuantityCodebook(target)
    return ClassCodebook(target, journal)


def stored_type(target: Target) -> np.dtype[Any]:
    """Return the type of the outputs in a journal, which is the same on every processor."""
    return np.dtype(target.output_type).newbyteorder("<")
