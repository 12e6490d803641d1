"""Saves a service's models with their places in the journal, and brings them back.

Each model has two files: as it was entered, and as it was at the latest checkpoint. Either one and
the journal give the model as it is now.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brstudy.errors import UserError
from brstudy.saved_models.model_file import Snapshot, read_model, unpacked
from brstudy.schema import Array
from brstudy.server.entries import FIRST_MODEL, Cursor, Entrant
from brstudy.server.journal import JOURNAL_FORMAT, Journal
from brstudy.server.log import log
from brstudy.server.member import Member
from brstudy.server.state_folder import StateFolder, digest_of
from brstudy.support.dotted import prefixed, under
from brstudy.support.files import remove_unfinished, replacing

ENTERED, LATEST = "entered.npz", "latest.npz"


class JournalBehind(UserError):
    """A model has learnt requests that the journal does not hold."""


@dataclass
class Checkpoint:
    """A copy of a member, quick to take. Writing it is slow, but the member can go on meanwhile."""

    number: int
    header: dict[str, Any]
    arrays: dict[str, Array]
    model: Snapshot

    @classmethod
    def of(cls, member: Member, journal: Journal) -> "Checkpoint":
        watch, arrays = member.watch.state()
        header = {
            "format": JOURNAL_FORMAT,
            "service": journal.service_id,
            "cursor": member.cursor,
            "n_unread": member.n_unread,
            "watch": watch,
        }
        return cls(member.number, header, prefixed("watch", arrays), Snapshot.of(member.model))

    def write(self, folder: StateFolder, name: str) -> bytes:
        """Write the file, and return the packed model that it holds."""
        packed = self.model.packed()
        contents = {"header": json.dumps(self.header).encode(), "model": packed}
        arrays = {key: np.frombuffer(content, np.uint8) for key, content in contents.items()}
        path = folder.member(self.number) / name
        remove_unfinished(path)
        with replacing(path) as unfinished, unfinished.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays, **self.arrays)
        return packed


def stored_member(folder: StateFolder, journal: Journal, number: int) -> Member:
    """Return a model at its latest checkpoint that can be read, or else as it was entered."""
    damaged = []
    for name in (LATEST, ENTERED):
        path = folder.member(number) / name
        if path.exists():
            try:
                return _read(path, number, journal)
            except JournalBehind:
                raise
            except Exception:  # damage surfaces as almost any error of zipfile, zlib or NumPy
                damaged.append(path)
                log(f"{path} is damaged, so its model is rebuilt from the journal.")
    entrant = journal.entrants().get(number)
    if entrant and (member := _from_source(folder, entrant, journal)):
        return member
    cause = f"{damaged[-1]} is damaged" if damaged else f"{folder.member(number)} is missing"
    raise UserError(f"{cause}, so model {number} cannot be rebuilt. Restore a backup.")


def remove_member(folder: StateFolder, number: int) -> None:
    shutil.rmtree(folder.member(number), ignore_errors=True)


def require_journal_reaches(cursor: Cursor, end: Cursor, folder: Path) -> None:
    if cursor.is_past(end):
        raise JournalBehind(
            f"The journal in {folder} is behind its model: it ends at row {end.n_asks:,} and label "
            f"{end.n_tells:,}, but the model has had {cursor.n_asks:,} and {cursor.n_tells:,}. "
            "Put back the journal that belongs to it, with any journal.db-wal, or restore a whole "
            "backup."
        )


def _read(path: Path, number: int, journal: Journal) -> Member:
    with np.load(path, allow_pickle=False) as stored:
        arrays = dict(stored)
    header = json.loads(arrays["header"].tobytes())
    if header["service"] != journal.service_id:
        raise JournalBehind(
            f"{journal.path} is another service's than {path}. Restore a whole backup."
        )
    cursor = Cursor(*header["cursor"])
    require_journal_reaches(cursor, journal.end(), journal.path.parent)
    member = Member(number, unpacked(arrays["model"].tobytes()), cursor)
    member.n_unread = header["n_unread"]
    member.watch.restore(header["watch"], under("watch", arrays))
    return member


def _from_source(folder: StateFolder, entrant: Entrant, journal: Journal) -> Member | None:
    """Return the first model from the folder that is served, if that still holds it."""
    if entrant.number != FIRST_MODEL or digest_of(folder.source) != entrant.digest:
        return None
    return Member(entrant.number, read_model(folder.source), journal.start())
