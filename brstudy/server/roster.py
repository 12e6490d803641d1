"""Keeps a service's models up with its journal, saves them, and changes their roles."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import NamedTuple

from brstudy.decision import Decision
from brstudy.errors import Diverged, UserError
from brstudy.saved_models.examples import example_row
from brstudy.saved_models.model import Origin
from brstudy.saved_models.model_folder import write_model
from brstudy.server.checkpoints import (
    LATEST,
    Checkpoint,
    JournalBehind,
    remove_member,
    stored_member,
)
from brstudy.server.codebook import codebook_of
from brstudy.server.entries import Asked, Entrant, Lineup, ShadowAnswer, Told
from brstudy.server.journal import STORAGE_ERRORS, Journal
from brstudy.server.log import log
from brstudy.server.member import Answered, Member
from brstudy.server.progress import Progress
from brstudy.server.state_folder import StateFolder
from brstudy.tabular.encoder import Encoder

CHECKPOINT_EVERY = 10_000  # rows and labels; a restart has to apply about so many at most


class Standing(NamedTuple):
    """What other threads may know of the models. It never changes, but is replaced."""

    lineup: Lineup
    entrants: dict[int, Entrant]
    encoder: Encoder  # the champion's, as are the next three
    origin: Origin | None
    decision: Decision | None
    n_alarms: int
    n_tells: int  # up to this label, the journal has every model's answers


class Roster:
    """A follower that fails is left out, and never disturbs the champion."""

    def __init__(self, folder: StateFolder, journal: Journal) -> None:
        self.folder = folder
        self.journal = journal
        self.lineup = journal.lineup()
        self.entrants = journal.entrants()
        self.failures: dict[int, str] = {}
        self._members: dict[int, Member] = {}
        self._backlog: list[Asked | Told] = []  # which the followers have yet to take
        self._answers: list[ShadowAnswer] = []  # which the journal has yet to take
        self._n_unsaved = 0
        self._saver = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None

        champion = stored_member(folder, journal, self.lineup.champion)
        self._progress = Progress(folder)
        self._progress.require_reached_by(journal)
        self.codebook = codebook_of(champion.model.pipeline.schema.target, journal)
        self._bring_up(champion)
        self.codebook.include(champion.model.form)
        for number in self.lineup.followers.values():
            try:
                self._bring_up(stored_member(folder, journal, number))
            except JournalBehind:
                raise
            except Exception as error:
                self._leave_out(number, error)
        self.settle()
        is_overdue = self._n_unsaved >= CHECKPOINT_EVERY
        self._save_all()
        if is_overdue:  # or a service that keeps dying would never save
            self.wait_until_saved()

    @property
    def champion(self) -> Member:
        if self.lineup.champion not in self._members:
            self._bring_up(stored_member(self.folder, self.journal, self.lineup.champion))
        return self._members[self.lineup.champion]

    def member(self, number: int) -> Member | None:
        """Return a model of the lineup, unless it has failed."""
        return self.champion if number == self.lineup.champion else self._members.get(number)

    def discard_champion(self) -> None:
        """Have it rebuilt from the disk, since it may be ahead of the journal."""
        self._members.pop(self.lineup.champion, None)

    def note(self, request: Asked | Told, answered: Answered | None = None) -> None:
        """Take a request that the champion has had, and that the journal holds."""
        self._backlog.append(request)
        self._n_unsaved += len(request.ids)
        if answered:
            self._keep_answers(self.champion, [answered])

    def catch_up(self) -> None:
        """Do what need not delay an answer: let the followers follow, and save when that is due."""
        if not self._backlog:
            return
        backlog, self._backlog = self._backlog, []
        for number, member in list(self._members.items()):
            if number == self.lineup.champion:
                for line in member.watch.take_news():
                    log(line)
                continue
            try:
                for request in backlog:
                    self._keep_answers(member, member.follow(request))
                member.watch.take_news()
            except Exception as error:
                self._leave_out(number, error)
        if self._n_unsaved >= CHECKPOINT_EVERY and (self._saving is None or self._saving.done()):
            with suppress(*STORAGE_ERRORS):  # the next request will report it
                self._save_all()

    def settle(self) -> Standing:
        """Bring the followers and the journal's answers up to date."""
        self.catch_up()
        self._store_answers()
        champion = self.champion
        self._progress.note(champion.cursor)
        target = champion.model.pipeline.schema.target
        self.standing = Standing(
            lineup=self.lineup,
            entrants=self.entrants,
            encoder=champion.model.encoder,
            origin=champion.model.origin,
            decision=self.codebook.decision_of(target, champion.model.form),
            n_alarms=len(champion.watch.alarms),
            n_tells=champion.cursor.n_tells,
        )
        return self.standing

    def load_entrant(self, number: int) -> Member:
        """Return a model that is to be entered, nearly up to date. Any thread may call it."""
        with closing(Journal(self.folder.journal)) as journal:
            member = stored_member(self.folder, journal, number)
            _warm_up(member)
            for request in journal.requests_after(member.cursor):
                member.follow(request)
        return member

    def change(self, lineup: Lineup, token: str, new: tuple[Entrant, Member] | None = None) -> None:
        """Give the models their new roles. That has happened once the journal says so."""
        self.settle()
        entrant = None
        if new:
            entrant, member = new
            for request in self.journal.requests_after(member.cursor):
                member.follow(request)
            entrant = entrant._replace(n_asks=member.cursor.n_asks, n_tells=member.cursor.n_tells)
            self.codebook.include(member.model.form)
            member.watch.take_news()
        self.journal.add_change(lineup, token, entrant)

        if new:
            self._members[member.number] = member
        self.lineup = lineup
        self.entrants = self.journal.entrants()
        self._members = {n: member for n, member in self._members.items() if n in lineup}
        self.settle()
        self._save_all()

    def log_alarms(self) -> None:
        """Repeat those that stand, when a model begins to answer."""
        for alarm in self.champion.watch.alarms:
            log(alarm.reminder)

    def wait_until_saved(self) -> None:
        if self._saving:
            self._saving.result()

    def close(self) -> None:
        with suppress(*STORAGE_ERRORS):
            self.settle()
            self._save_all()
        self._saver.shutdown()

    def _bring_up(self, member: Member) -> None:
        """Apply the journal's later requests to a model, and make it one of the roster."""
        with closing(Journal(self.folder.journal)) as reader:  # a new class may have to be written
            for request in reader.requests_after(member.cursor):
                self._keep_answers(member, member.follow(request))
                self._n_unsaved += len(request.ids)
                if len(self._answers) >= CHECKPOINT_EVERY:
                    self._store_answers()
        member.watch.take_news()
        _warm_up(member)
        self._members[member.number] = member

    def _keep_answers(self, member: Member, answers: list[Answered]) -> None:
        """Keep those for the margins that the model gave unseen, and since it was entered."""
        if self.lineup.challenger is None and self.lineup.predecessor is None:
            return
        n_before = self.entrants[member.number].n_asks
        for first, predicted, was_taught in answers:
            for place, answer in enumerate(self.codebook.stored(member.model.form, predicted)):
                if first + place > n_before and not (was_taught is not None and was_taught[place]):
                    self._answers.append(ShadowAnswer(member.number, first + place, *answer))

    def _store_answers(self) -> None:
        if self._answers:
            self.journal.add_answers(self._answers)
            self._answers = []

    def _leave_out(self, number: int, error: Exception) -> None:
        self._members.pop(number, None)
        is_plain = isinstance(error, UserError | Diverged)
        self.failures[number] = str(error).rstrip(".") if is_plain else type(error).__name__
        log(f"Model {number} no longer follows the traffic: {self.failures[number]}.")

    def _save_all(self) -> None:
        self._store_answers()  # a model gives only those again that follow its checkpoint
        checkpoints = [Checkpoint.of(member, self.journal) for member in self._members.values()]
        retired = set(self.entrants) - set(self.lineup)
        self._saving = self._saver.submit(self._write, checkpoints, self.lineup.champion, retired)
        self._n_unsaved = 0

    def _write(self, checkpoints: list[Checkpoint], champion: int, retired: set[int]) -> None:
        try:
            for checkpoint in checkpoints:
                packed = checkpoint.write(self.folder, LATEST)
                if checkpoint.number == champion:
                    write_model(self.folder.model, packed)
        except (OSError, UserError) as error:
            log(f"The model was not saved, but the journal is whole: {error}")
        for number in retired:
            remove_member(self.folder, number)


def _warm_up(member: Member) -> None:
    """Compile a model's kernels."""
    with suppress(Diverged):  # the answers to requests will report it
        member.model.predict_rows(example_row(member.model.encoder))
