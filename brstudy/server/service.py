"""A service whose every acknowledged step is on the disk.

A request is applied to the champion, written to the journal, and only then answered. The models are
saved now and then; a restart loads them, and applies the rest of the journal again.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any, NamedTuple

from brstudy.errors import UserError
from brstudy.saved_models.answer_forms import form_of
from brstudy.saved_models.explaining import Explanation, explanations
from brstudy.saved_models.model import Model
from brstudy.saved_models.waiting_list import Id, checked_ids, named
from brstudy.server.entries import Ask, Asked, Correction, RawRow, Tell, Told, as_text
from brstudy.server.first_start import opened_journal
from brstudy.server.journal import STORAGE_ERRORS, Amounts
from brstudy.server.log import log
from brstudy.server.member import with_times
from brstudy.server.roster import Roster
from brstudy.server.state_folder import StateFolder
from brstudy.support.wall_time import now_ms
from brstudy.support.words import counted
from brstudy.tabular.columns import Label, NumberColumn, TargetColumn
from brstudy.tabular.values import looks_numeric, text_of


class Conflict(UserError):
    """An id came again with other content."""


class Receipt(NamedTuple):
    n_new: int  # the labels that were not a retry
    expired: list[Id]  # those of them whose rows no longer waited


class Service:
    """For one thread at a time, which holds the state's lock.

    An entry that the journal already holds is a retry.
    """

    def __init__(self, folder: StateFolder) -> None:
        self.folder = folder
        self.journal = opened_journal(folder)
        try:
            self.roster = Roster(folder, self.journal)
        except BaseException:
            self.journal.close()
            raise
        self.codebook = self.roster.codebook
        self._n_too_late = self._n_too_late_logged = 0  # labels, since the start

    @property
    def model(self) -> Model:
        return self.roster.champion.model

    def ask(self, rows: list[RawRow], ids: list[Any]) -> list[tuple[Label, dict[Label, float]]]:
        """Return each row's predicted label and named outputs. A retry gets its first answer."""
        self.roster.catch_up()
        ids = checked_ids(ids, len(rows), "rows")
        entries = [self.journal.ask_of(as_text(each)) for each in ids]
        known = [(i, entry) for i, entry in enumerate(entries) if entry]
        if changed := [ids[i] for i, entry in known if entry.row != as_text(rows[i])]:
            raise Conflict(f"These ids were asked before, with other rows: {named(changed)}.")
        new = [i for i, entry in enumerate(entries) if entry is None]
        added: Iterator[Ask] = iter([])
        if new:
            added = iter(self._ask_new([rows[i] for i in new], [ids[i] for i in new]))
        asks = (entry or next(added) for entry in entries)
        return [self.codebook.answer(ask.prediction, ask.outputs) for ask in asks]

    def explain(self, row: RawRow, label: Any) -> Explanation:
        rows = with_times(self.model.encoder, [row], [1000 * now_ms()])
        return explanations(self.model, rows, label)[0]

    def tell(self, ids: list[Any], labels: list[Any], new_classes: bool = False) -> Receipt:
        """Learn the labels that are not retries. That of an expired row is only kept and scored."""
        self.roster.catch_up()
        ids = checked_ids(ids, len(labels), "labels")
        read = self._read(labels, new_classes)
        earlier = [self.journal.codes_of(as_text(each)) for each in ids]
        told = [i for i, codes in enumerate(earlier) if codes]
        if changed := [ids[i] for i in told if self.codebook.code(read[i]) not in earlier[i]]:
            raise Conflict(
                f"These ids were told before, with other labels: {named(changed)}. If those were "
                "wrong, send the right ones to /correct."
            )
        new = [i for i, codes in enumerate(earlier) if not codes]
        waiting = self.model.waiting.slot_of
        expired = [ids[i] for i in new if ids[i] not in waiting]
        if unknown := [each for each in expired if not self.journal.ask_of(as_text(each))]:
            raise UserError(f"No row was asked under these ids: {named(unknown)}.")
        if new:
            amounts = self._amounts([ids[i] for i in new], [labels[i] for i in new])
            self._tell_new([ids[i] for i in new], [read[i] for i in new], amounts)
        if expired:
            self._log_too_late(len(expired))
        return Receipt(len(new), expired)

    def correct(self, ids: list[Any], labels: list[Any], wrong_labels: list[Any]) -> int:
        """Replace told labels, and return how many of them were not retries.

        Naming the wrong label makes a retry safe, also if another correction has overtaken it.
        """
        ids = checked_ids(ids, len(labels), "labels")
        checked_ids(ids, len(wrong_labels), "wrong labels")
        read = self._read(labels)
        amounts = self._amounts(ids, labels)
        _, times = self.journal.next_request(len(ids))
        corrections, untold, changed = [], [], []
        for each, label, wrong, time in zip(
            ids, read, self._read(wrong_labels), times, strict=True
        ):
            key = as_text(each)
            codes = self.journal.codes_of(key)
            code, wrong_code = self.codebook.code(label), self.codebook.code(wrong)
            assert code is not None and wrong_code is not None
            if not codes:
                untold.append(each)
            elif codes[-1] != wrong_code:
                if codes[-1] != code and (wrong_code, code) not in pairwise(codes):
                    changed.append(each)
            elif code != wrong_code or amounts.get(key) != self.journal.amount_of(key):
                corrections.append(Correction(time, key, as_text(label), code))
        if untold:
            raise UserError(f"These ids have no label to correct: {named(untold)}. Use /tell.")
        if changed:
            raise Conflict(f"These ids have other labels than the wrong ones: {named(changed)}.")
        new_amounts = {each.id: amounts[each.id] for each in corrections if each.id in amounts}
        self.journal.add_corrections(corrections, new_amounts)
        return len(corrections)

    def close(self) -> None:
        self.roster.close()
        with suppress(*STORAGE_ERRORS):
            self.journal.make_whole()
        self.journal.close()

    def _ask_new(self, rows: list[RawRow], ids: list[Id]) -> list[Ask]:
        champion = self.roster.champion
        request, times = self.journal.next_request(len(ids))
        asked = Asked(champion.cursor.n_asks + 1, ids, rows, list(times))
        with self._undone_on_failure():
            answered = champion.answer(asked)
            answers = self.codebook.stored(champion.model.form, answered.predicted)
            entries = [
                Ask(asked.first + k, request, times[k], as_text(ids[k]), as_text(rows[k]), *answer)
                for k, answer in enumerate(answers)
            ]
            self.journal.add_asks(entries)
        self.roster.note(asked, answered)
        return entries

    def _tell_new(self, ids: list[Id], labels: list[Label], amounts: Amounts) -> None:
        champion = self.roster.champion
        request, times = self.journal.next_request(len(ids))
        told = Told(champion.cursor.n_tells + 1, ids, labels)
        with self._undone_on_failure():
            form = champion.model.form
            champion.learn(told)
            if champion.model.form is not form:
                self.codebook.include(champion.model.form)
            entries = []
            for k, label in enumerate(labels):
                code = self.codebook.code(label)
                assert code is not None
                entries.append(
                    Tell(told.first + k, request, times[k], as_text(ids[k]), as_text(label), code)
                )
            self.journal.add_tells(entries, amounts)
        self.roster.note(told)

    def _log_too_late(self, n_labels: int) -> None:
        """Log the first such labels, and then each time that there are ten times as many."""
        self._n_too_late += n_labels
        if self._n_too_late >= 10 * self._n_too_late_logged:
            self._n_too_late_logged = self._n_too_late
            log(
                f"Since the start, {counted(self._n_too_late, 'label')} came too late to be "
                f"learnt. Only the latest {self.model.waiting.limit:,} rows can wait."
            )

    def _read(self, labels: list[Any], new_classes: bool = False) -> list[Label]:
        """Return the labels as the champion knows them, in whichever way they were written."""
        model = self.model
        encoded, encoder = model.encoder.encode_labels(labels, new_classes)
        form = model.form if encoder is model.encoder else form_of(encoder.target)
        return [form.label(each) for each in encoded.tolist()]

    def _amounts(self, ids: list[Id], labels: list[Any]) -> Amounts:
        """Return the labels' numbers by id, where the classes are bands. A band's name has none."""
        target = self.model.encoder.target
        if not (isinstance(target, TargetColumn) and target.bands):
            return {}
        column = NumberColumn(target.name, target.gaps, target.decimal)
        return {
            as_text(each): column.read(label) if looks_numeric(text_of(label)) else None
            for each, label in zip(ids, labels, strict=True)
        }

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        try:
            yield
        except UserError:  # the model refused before it changed
            raise
        except BaseException:  # as after a full disk
            self.roster.discard_champion()
            raise
