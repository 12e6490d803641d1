"""A model whose every acknowledged step is on the disk.

A request is applied to the model, written to the journal, and only then answered. The model itself
is saved now and then; a restart loads it, and applies the rest of the journal again.
"""

import json
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from brstudy.errors import Diverged, UserError
from brstudy.saved_models.examples import example_row
from brstudy.saved_models.model import Model
from brstudy.saved_models.model_file import Snapshot, read_model
from brstudy.saved_models.model_folder import write_model
from brstudy.saved_models.waiting_list import Id, checked_ids, named
from brstudy.server.journal import Ask, Journal, Tell, as_text, stored_type
from brstudy.server.state_folder import StateFolder
from brstudy.tabular.columns import Label
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.times import moment_of

CHECKPOINT_EVERY = 10_000  # rows and labels; a restart has to apply about so many at most
ASKED_AT = "asked_at"  # the clock of a model that was trained on an export
RawRow = dict[str, Any]


class Conflict(UserError):
    """An id came again with other content."""


class DurableModel:
    """A model with its journal, for one thread at a time.

    An entry that the journal already holds is a retry.
    """

    def __init__(self, folder: StateFolder) -> None:
        self.folder = folder
        self.journal = Journal(folder.journal)
        self._saver = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None
        self._model: Model | None = None
        self._n_unsaved = 0
        self._output_type = stored_type(self.model.pipeline.schema.target)
        with suppress(Diverged):  # the answers to requests will report it
            self.model.predict_rows(example_row(self.model.encoder))  # compiles its kernels

    @property
    def model(self) -> Model:
        if self._model is None:
            self._model = self._recovered()
        return self._model

    def ask(self, rows: list[RawRow], ids: list[Any]) -> list[tuple[Label, dict[Label, float]]]:
        """Return each row's predicted label and named outputs. A retry gets its first answer."""
        ids = checked_ids(ids, len(rows), "rows")
        entries = [self.journal.ask_of(as_text(each)) for each in ids]
        known = [(i, entry) for i, entry in enumerate(entries) if entry]
        if changed := [ids[i] for i, entry in known if entry.row != as_text(rows[i])]:
            raise Conflict(f"These ids were asked before, with other rows: {named(changed)}.")
        new = [i for i, entry in enumerate(entries) if entry is None]
        added: Iterator[Ask] = iter([])
        if new:
            added = iter(self._ask_new([rows[i] for i in new], [ids[i] for i in new]))
        return [self._answer(entry or next(added)) for entry in entries]

    def tell(self, ids: list[Any], labels: list[Any], new_classes: bool = False) -> int:
        """Learn the labels that are not retries, and return how many those were."""
        ids = checked_ids(ids, len(labels), "labels")
        told, _ = self.model.encoder.encode_labels(labels, new_classes)
        entries = [self.journal.tell_of(as_text(each)) for each in ids]
        known = [(i, entry) for i, entry in enumerate(entries) if entry]
        if changed := [ids[i] for i, entry in known if entry.encoded != told[i]]:
            raise Conflict(f"These ids were told before, with other labels: {named(changed)}.")
        if new := [i for i, entry in enumerate(entries) if entry is None]:
            self._tell_new([ids[i] for i in new], [labels[i] for i in new], new_classes)
        return len(new)

    def close(self) -> None:
        self._saver.shutdown()
        if self._model:
            self._save(Snapshot.of(self._model))
        self.journal.close()

    def _ask_new(self, rows: list[RawRow], ids: list[Id]) -> list[Ask]:
        model = self.model
        times = self.journal.next_times(len(ids))
        timed = [with_time(model.encoder, row, at) for row, at in zip(rows, times, strict=True)]
        if len(timed) > 1:
            model.encoder.require_columns(timed)
        with self._transaction(len(ids)):
            first = model.waiting.n_asked + 1
            predicted = model.ask(timed, ids)
            entries = [
                Ask(
                    number=first + k,
                    request=times[0],
                    time=times[k],
                    id=as_text(ids[k]),
                    row=as_text(rows[k]),
                    prediction=predicted.labels[k].item(),
                    outputs=predicted.outputs[k].astype(self._output_type).tobytes(),
                )
                for k in range(len(ids))
            ]
            self.journal.add_asks(entries)
        return entries

    def _tell_new(self, ids: list[Id], labels: list[Any], new_classes: bool) -> None:
        model = self.model
        times = self.journal.next_times(len(ids))
        with self._transaction(len(ids)):
            first = model.waiting.n_told + 1
            told = model.tell(ids, labels, new_classes).tolist()
            entries = [
                Tell(
                    number=first + k,
                    request=times[0],
                    time=times[k],
                    id=as_text(ids[k]),
                    label=as_text(model.form.label(encoded)),
                    encoded=encoded,
                )
                for k, encoded in enumerate(told)
            ]
            self.journal.add_tells(entries)

    @contextmanager
    def _transaction(self, n_entries: int) -> Iterator[None]:
        """Have the model recovered from disk if a change fails midway. Save it when that is due."""
        try:
            yield
        except UserError:  # the model refused before it changed
            raise
        except BaseException:  # it may be ahead of the journal, as after a full disk
            self._model = None
            raise
        self._n_unsaved += n_entries
        if self._n_unsaved >= CHECKPOINT_EVERY and (self._saving is None or self._saving.done()):
            self._saving = self._saver.submit(self._save, Snapshot.of(self.model))
            self._n_unsaved = 0

    def _answer(self, entry: Ask) -> tuple[Label, dict[Label, float]]:
        form = self.model.form
        outputs = np.frombuffer(entry.outputs, self._output_type).tolist()
        return form.label(entry.prediction), dict(zip(form.output_names, outputs, strict=False))

    def _recovered(self) -> Model:
        """Load the saved model, and apply the journal's later entries to it."""
        model = read_model(self.folder.model)
        self._n_unsaved = 0
        for entries in self.journal.requests_after(model.waiting.n_asked, model.waiting.n_told):
            ids = [json.loads(entry.id) for entry in entries]
            if asks := [entry for entry in entries if isinstance(entry, Ask)]:
                rows = [with_time(model.encoder, json.loads(ask.row), ask.time) for ask in asks]
                model.ask_again(rows, ids)
            else:
                labels = [json.loads(entry.label) for entry in entries if isinstance(entry, Tell)]
                model.tell_again(ids, labels)
            self._n_unsaved += len(entries)
        if self._n_unsaved >= CHECKPOINT_EVERY:  # or a service that keeps dying would never save
            self._save(Snapshot.of(model))
            self._n_unsaved = 0
        return model

    def _save(self, snapshot: Snapshot) -> None:
        try:
            write_model(self.folder.model, snapshot.packed())
        except OSError as error:
            print(f"The model was not saved, but the journal is whole: {error}", file=sys.stderr)


def with_time(encoder: Encoder, row: RawRow, time: int) -> RawRow:
    """Give the row the server's time, if that is the model's clock."""
    clock = encoder.clock
    if clock and clock.names == [ASKED_AT] and ASKED_AT not in row:
        return row | {ASKED_AT: moment_of(time / 1e6)}
    return row
