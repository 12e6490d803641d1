"""Reads the answers whose labels have come from a journal, with those labels as corrected."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from brstudy.decision import Decision
from brstudy.evaluation.metrics import task_of
from brstudy.evaluation.task import Tally
from brstudy.schema import Array, Target
from brstudy.server.codebook import stored_type
from brstudy.server.journal import Journal
from brstudy.server.service_forms import ServiceForm

# The labels come first in each join, so that a range of them costs no more than its length.
_LABELLED = "labels CROSS JOIN asks ON asks.id = labels.id"
_PAIRED = f"""{_LABELLED}
    CROSS JOIN answers AS one ON one.model = ? AND one.number = asks.number
    CROSS JOIN answers AS other ON other.model = ? AND other.number = asks.number"""
_IN_RANGE = "labels.number >= ? AND labels.number < ? ORDER BY labels.number"


class Answers(NamedTuple):
    """Answers in the order of their labels."""

    target: Target
    labels: Array
    predictions: Array
    outputs: Array  # (outputs, answers); a class that the model lacked had no probability

    @classmethod
    def of(
        cls,
        form: ServiceForm,
        labels: Sequence[Any],
        predictions: Sequence[Any],
        blobs: Sequence[bytes],
    ) -> "Answers":
        label_type, output_type = form.target.label_type, stored_type(form.target)
        told = np.array(labels, label_type)
        lengths = np.array([len(blob) for blob in blobs]) // output_type.itemsize
        target = form.target_of(told, int(lengths.max()))
        outputs = np.zeros((len(blobs), target.n_outputs), output_type)
        given = np.frombuffer(b"".join(blobs), output_type)
        outputs[np.arange(target.n_outputs) < lengths[:, None]] = np.nan_to_num(given)
        return cls(target, told, np.array(predictions, label_type), outputs.T)

    def under(self, decision: Decision | None) -> "Answers":
        """Return the answers, to be scored by this decision too."""
        target: Any = self.target
        return self._replace(target=replace(target, decision=decision))

    def tally(self, among: Array | slice = slice(None)) -> Tally:
        labels, predictions = self.labels[among], self.predictions[among]
        no_reference = np.zeros(len(labels))  # no headline metric needs one
        return task_of(self.target).tally(labels, predictions, self.outputs[:, among], no_reference)


class Traffic(NamedTuple):
    """How the rows of some answers came."""

    rows: Sequence[str]  # JSON
    times: Sequence[int]
    numbers: Array  # of the rows
    asked_in: Array  # the request
    told_in: Array


def served_answers(journal: Journal, form: ServiceForm, numbers: range) -> list[Answers]:
    """Return the answers that were sent, for the labels with these numbers. Without any, none."""
    query = f"SELECT class, prediction, probabilities FROM {_LABELLED} WHERE {_IN_RANGE}"
    columns = _columns(journal, query, numbers.start, numbers.stop)
    return [Answers.of(form, *columns)] if columns else []


def paired_answers(
    journal: Journal, form: ServiceForm, models: tuple[int, int], numbers: range
) -> list[Answers]:
    """Return the answers of each of two models, on the rows that both have answered unseen."""
    query = f"""SELECT class, one.prediction, one.outputs, other.prediction, other.outputs
                FROM {_PAIRED} WHERE {_IN_RANGE}"""
    columns = _columns(journal, query, *models, numbers.start, numbers.stop)
    return [Answers.of(form, columns[0], *columns[at : at + 2]) for at in (1, 3) if columns]


def first_paired_label(journal: Journal, models: tuple[int, int], numbers: range) -> int | None:
    query = f"SELECT labels.number FROM {_PAIRED} WHERE {_IN_RANGE} LIMIT 1"
    columns = _columns(journal, query, *models, numbers.start, numbers.stop)
    return columns[0][0] if columns else None


def traffic_of(journal: Journal, numbers: range) -> Traffic:
    query = f"""SELECT row, asks.time, asks.number, asks.request, labels.request
                FROM {_LABELLED} WHERE {_IN_RANGE}"""
    rows, times, *places = _columns(journal, query, numbers.start, numbers.stop)
    return Traffic(rows, times, *map(np.array, places))


def first_told(journal: Journal, numbers: range) -> list[tuple[Any, ...]]:
    """Return the labels as they were first told, and the predictions that were sent."""
    query = """SELECT class, prediction FROM tells CROSS JOIN asks ON asks.id = tells.id
               WHERE tells.number >= ? AND tells.number < ? ORDER BY tells.number"""
    return _columns(journal, query, numbers.start, numbers.stop)


def corrected_since(journal: Journal, n_corrections: int) -> list[int]:
    """Return the number of the label that each later correction concerns."""
    query = """SELECT tells.number FROM corrections CROSS JOIN tells ON tells.id = corrections.id
               WHERE corrections.number > ? ORDER BY corrections.number"""
    return [number for (number,) in journal.db.execute(query, [n_corrections])]


def _columns(journal: Journal, query: str, *values: int) -> list[tuple[Any, ...]]:
    return list(zip(*journal.db.execute(query, values), strict=True))
