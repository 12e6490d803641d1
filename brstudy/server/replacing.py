"""The commands `challenge`, `promote`, `rollback` and `retire`."""

import json
from itertools import groupby
from pathlib import Path

import numpy as np

from brstudy.errors import Diverged, UserError
from brstudy.saved_models.model import Model
from brstudy.saved_models.model_file import read_model
from brstudy.saved_models.waiting_list import NO_SLOT, Id
from brstudy.schema import Array
from brstudy.server.checkpoints import ENTERED, Checkpoint, remove_member, stored_member
from brstudy.server.entries import Asked, as_text
from brstudy.server.first_start import entrant_of
from brstudy.server.journal import Journal
from brstudy.server.member import Member
from brstudy.server.orders import Action, Order, commanding, described, give
from brstudy.server.state_folder import StateFolder, digest_of
from brstudy.server.suitability import (
    decision_notes,
    require_readable_traffic,
    require_room,
    require_same_target,
)
from brstudy.server.watch import Watch
from brstudy.support.words import capital, counted

NEARLY_THERE = 1_000  # rows and labels, which the server itself may have to apply to a challenger


def change_roles(folder: StateFolder, action: str, role: str | None = None) -> None:
    with commanding(folder) as journal:
        give(Order.model_validate({"action": action, "role": role}), folder, journal)
        print(f"{capital(described(journal.lineup()))}.")


def challenge(folder: StateFolder, source: Path) -> None:
    """Enter a saved model. It catches up with the journal here, while the server goes on."""
    model = read_model(source)
    digest = digest_of(source) or ""
    with commanding(folder) as journal:
        entrants, lineup = journal.entrants(), journal.lineup()
        if lineup.challenger and entrants[lineup.challenger].digest == digest:
            print(f"{source} is the challenger already, as model {lineup.challenger}.")
            return
        champion = stored_member(folder, journal, lineup.champion).model
        member = Member(max(entrants) + 1, model, journal.start())
        try:
            require_same_target(model, champion)
            require_readable_traffic(model, champion, journal)
            require_room(model, champion)
            notes = _catch_up(member, champion, journal) + decision_notes(model, champion)
        except (UserError, Diverged) as error:
            reason = f"it has {error}" if isinstance(error, Diverged) else str(error).rstrip(". ")
            raise UserError(f"{source} cannot challenge, since {reason}.") from None

        remove_member(folder, member.number)  # a command that was killed may have left it
        Checkpoint.of(member, journal).write(folder, ENTERED)
        entrant = entrant_of(member.number, model, source.resolve(), digest, member.cursor)
        give(Order(action=Action.CHALLENGE, entrant=entrant), folder, journal)
        print(f"{capital(described(journal.lineup()))}.", *notes, sep="\n")


def _catch_up(member: Member, champion: Model, journal: Journal) -> list[str]:
    """Teach a challenger what the journal holds and it does not know yet. Say what was done."""
    model = member.model
    knows_its_past = _knows_its_past(model)
    n_learnt_before = model.n_learnt
    if not model.pipeline.schema.is_quantity:
        model.add_classes(champion.form.classes)
    model.waiting.clear()
    model.waiting.n_asked, model.waiting.n_told = member.cursor
    model.limit_waiting(max(model.waiting.limit, champion.waiting.limit))
    model.waiting.slot_of.update(dict.fromkeys(_asked_elsewhere(champion, journal), NO_SLOT))

    n_skipped = 0
    n_applied = NEARLY_THERE
    while n_applied >= NEARLY_THERE:
        n_applied = 0
        for request in journal.requests_after(member.cursor, corrected=True):
            n_applied += len(request.ids)
            if not isinstance(request, Asked):
                member.follow(request)
                continue
            skips = _were_taught(member, request) if knows_its_past else _are_told(journal, request)
            n_skipped += int(skips.sum())
            _follow_some(member, request, skips)
    member.watch = Watch(model)  # what the traffic was like before is not for it to report

    learnt = counted(model.n_learnt - n_learnt_before, "label")
    notes = [f"It has learnt {learnt} from the journal."]
    if n_skipped and knows_its_past:
        notes.append(f"It passed over {counted(n_skipped, 'row')} that its study had taught it.")
    elif n_skipped:
        notes.append(
            f"It passed over the {counted(n_skipped, 'row')} with a label, since its file does not "
            "show which of them it knows."
        )
    if member.n_unread:
        notes.append(f"It could not read {member.n_unread:,} earlier rows or labels.")
    own, theirs = model.encoder.target.name, champion.encoder.target.name
    if own.casefold() != theirs.casefold():
        notes.append(f"Its target was named '{own}', and the champion's '{theirs}'.")
    return notes


def _knows_its_past(model: Model) -> bool:
    """Tell whether all that it has learnt is on its study's record."""
    taught = model.background and model.background.taught
    return bool(taught and taught.is_complete and taught.n_learnt == model.n_learnt)


def _were_taught(member: Member, asked: Asked) -> Array:
    try:
        marks = member.was_taught(member.encode(asked), asked.ids)
    except UserError:
        if len(asked.ids) == 1:
            return np.zeros(1, bool)
        return np.concatenate([_were_taught(member, half) for half in asked.halves()])
    return np.zeros(len(asked.ids), bool) if marks is None else marks


def _are_told(journal: Journal, asked: Asked) -> Array:
    return np.array([bool(journal.codes_of(as_text(each))) for each in asked.ids])


def _follow_some(member: Member, asked: Asked, skips: Array) -> None:
    start = 0
    for is_skipped, run in groupby(skips.tolist()):
        part = asked.part(start, start + len(list(run)))
        if is_skipped:
            member.pass_over(part)
        else:
            member.follow(part)
        start += len(part.ids)


def _asked_elsewhere(champion: Model, journal: Journal) -> list[Id]:
    """Return the ids of the rows that already waited in the service's first model."""
    if journal.start().n_asks == 0:
        return []
    query = "SELECT id FROM tells WHERE id NOT IN (SELECT id FROM asks)"
    told = [json.loads(key) for (key,) in journal.db.execute(query)]
    return told + [each for each in champion.waiting.slot_of if not journal.ask_of(as_text(each))]
