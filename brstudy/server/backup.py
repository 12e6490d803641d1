"""`brstudy backup`: a copy of a service's state that is consistent, also while the server runs."""

import secrets
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from brstudy.errors import UserError
from brstudy.server.entries import Cursor
from brstudy.server.journal import Journal
from brstudy.server.state_folder import StateFolder
from brstudy.support.command_line import shell_command
from brstudy.support.files import replacing


def back_up(folder: StateFolder, target: Path) -> None:
    folder.require_service()
    if target.exists():
        raise UserError(f"{target} exists. Name a new folder.")
    if target.resolve().is_relative_to(folder.root):
        raise UserError(f"The backup must lie outside {folder.root}.")
    unfinished = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    copy = StateFolder(folder.source, unfinished)
    try:
        with folder.command_lock, closing(Journal(folder.journal)) as journal:
            # The journal comes last, so that it holds all that the other files have counted.
            for path in _files(folder, journal):
                with (
                    suppress(FileNotFoundError),
                    replacing(unfinished / path.relative_to(folder.root)) as file,
                ):
                    shutil.copyfile(path, file)
            with replacing(copy.journal) as file, closing(sqlite3.connect(file)) as db:
                journal.db.backup(db)
        end = _checked_end(copy.journal, folder.journal)
        unfinished.rename(target)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    command = shell_command(["serve", str(folder.source), "--state", str(target)])
    print(f"{target} holds the service up to row {end.n_asks:,} and label {end.n_tells:,}.")
    print(f"To go on from it: {command}")


def _checked_end(copy: Path, original: Path) -> Cursor:
    """Open the copy as a server would, and return its last place."""
    try:
        with closing(Journal(copy, writes=True)) as journal:
            return journal.end()
    except UserError as error:
        raise UserError(str(error).replace(str(copy), str(original))) from None


def _files(folder: StateFolder, journal: Journal) -> list[Path]:
    """List the files beside the journal. Each can be read at any time."""
    folders = [folder.model, *map(folder.member, journal.lineup().roles.values())]
    found = [path for each in folders for path in each.rglob("[!.]*") if path.is_file()]
    return [*found, folder.tally, folder.live_run, folder.progress]
