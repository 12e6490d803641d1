"""One of a service's models, with its place in the journal."""

from typing import NamedTuple

import numpy as np

from brstudy.errors import UserError
from brstudy.learners.steps import Predictions
from brstudy.saved_models.model import Model
from brstudy.saved_models.waiting_list import NO_SLOT, Id
from brstudy.schema import Array, Rows
from brstudy.server.entries import FIRST_MODEL, Asked, Cursor, RawRow, Told
from brstudy.server.watch import Watch
from brstudy.tabular.columns import Label
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.times import moment_of

ASKED_AT = "asked_at"  # the clock of a model that was trained on an export alone


class Answered(NamedTuple):
    first: int  # the number of the first row
    predicted: Predictions
    was_taught: Array | None  # the rows whose labels the model knew from its study, if any


class Member:
    """The champion `answer`s and `learn`s a request, or refuses it. All others `follow` it.

    The journal holds only what the champion has accepted, so a model that follows refuses nothing.
    It passes over what it cannot read, but awaits that label too, and so counts rows as all do.
    """

    def __init__(self, number: int, model: Model, cursor: Cursor) -> None:
        self.number = number
        self.model = model
        self.cursor = cursor
        self.watch = Watch(model)
        self.n_unread = 0  # rows and labels
        self._lenient = model.encoder.requiring_clock(False)
        # The first model learns all that it is told, as it would in Python.
        known = None if number == FIRST_MODEL else model.background
        self._taught = known.taught if known else None

    def answer(self, asked: Asked) -> Answered:
        encoder = self.model.encoder
        rows = with_times(encoder, asked.rows, asked.times)
        if len(rows) > 1:
            encoder.require_columns(rows)
        answered = self._ask(encoder.encode(rows), asked.ids, asked.first)
        self._move_past(asked)
        return answered

    def learn(self, told: Told) -> None:
        self._tell(told.ids, told.labels)
        self._move_past(told)

    def follow(self, request: Asked | Told) -> list[Answered]:
        answers = []
        if isinstance(request, Asked):
            answers = self._ask_readable(request)
        else:
            self._tell_readable(request.ids, request.labels)
        self._move_past(request)
        return answers

    def encode(self, asked: Asked) -> Rows:
        """Encode rows that were accepted once, so that none is refused for its time."""
        return self._lenient.encode(with_times(self._lenient, asked.rows, asked.times))

    def was_taught(self, rows: Rows, ids: list[Id]) -> Array | None:
        """Mark the rows whose labels its study has taught it, or return None if there are none."""
        if self._taught is None:
            return None
        rows = rows._replace(times=self.model.counted_on(rows.times))
        marks = self._taught.holds(self._lenient, rows, ids)
        return marks if marks.any() else None

    def pass_over(self, asked: Asked) -> None:
        """Await the rows' labels, but neither read the rows nor learn those."""
        self.model.waiting.add(asked.ids, np.full(len(asked.ids), NO_SLOT))
        self._move_past(asked)

    def _ask(self, rows: Rows, ids: list[Id], first: int) -> Answered:
        predicted = self.model.ask_encoded(rows, ids)
        was_taught = self.was_taught(rows, ids)
        if was_taught is not None:
            self.model.waiting.pass_over([ids[place] for place in np.flatnonzero(was_taught)])
        self.watch.observe(rows, predicted, first + len(ids) - 1)
        return Answered(first, predicted, was_taught)

    def _ask_readable(self, asked: Asked) -> list[Answered]:
        try:
            return [self._ask(self.encode(asked), asked.ids, asked.first)]
        except UserError:
            if len(asked.ids) > 1:
                return [each for half in asked.halves() for each in self._ask_readable(half)]
        self.n_unread += 1
        self.pass_over(asked)
        return []

    def _tell(self, ids: list[Id], labels: list[Label]) -> None:
        """Learn the labels of those rows that still wait."""
        self.model.add_classes(labels)
        waiting = self.model.waiting.slot_of
        places = [place for place, each in enumerate(ids) if each in waiting]
        if places:
            self.model.tell([ids[place] for place in places], [labels[place] for place in places])

    def _tell_readable(self, ids: list[Id], labels: list[Label]) -> None:
        try:
            self._tell(ids, labels)
        except UserError:
            if len(ids) > 1:
                for each, label in zip(ids, labels, strict=True):
                    self._tell_readable([each], [label])
                return
            self.n_unread += 1
            if ids[0] in self.model.waiting.slot_of:
                self.model.waiting.remove(ids)

    def _move_past(self, request: Asked | Told) -> None:
        last = request.first + len(request.ids) - 1
        n_asks, n_tells = self.cursor
        self.cursor = Cursor(last, n_tells) if isinstance(request, Asked) else Cursor(n_asks, last)


def with_times(encoder: Encoder, rows: list[RawRow], times: list[int]) -> list[RawRow]:
    """Give the rows the server's times, if that is the model's clock."""
    if not (encoder.clock and encoder.clock.names == [ASKED_AT]):
        return rows
    pairs = zip(rows, times, strict=True)
    return [{ASKED_AT: moment_of(time / 1e6)} | row for row, time in pairs]
