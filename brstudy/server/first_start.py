"""Creates a service's state, or completes one of format 1, which knew only a single model."""

import time
from pathlib import Path

from brstudy.errors import UserError
from brstudy.saved_models.model import Model
from brstudy.saved_models.model_file import MODEL_FILE, Snapshot, read_model
from brstudy.saved_models.model_folder import write_model
from brstudy.server.checkpoints import ENTERED, Checkpoint, require_journal_reaches
from brstudy.server.entries import FIRST_MODEL, Cursor, Entrant
from brstudy.server.journal import JOURNAL_FORMAT, Journal
from brstudy.server.member import Member
from brstudy.server.state_folder import StateFolder, digest_of


def opened_journal(folder: StateFolder) -> Journal:
    """Open the journal for writing. The caller holds the state's lock."""
    if not folder.journal.exists():
        _create(folder)
    journal = Journal(folder.journal, writes=True)
    try:
        if journal.format < JOURNAL_FORMAT:
            _enter_first_model(folder, journal)
    except BaseException:
        journal.close()
        raise
    return journal


def entrant_of(number: int, model: Model, source: Path, digest: str, place: Cursor) -> Entrant:
    learner = model.config["_target_"].rpartition(".")[2]
    study = model.origin.study if model.origin else None
    return Entrant(number, str(source), digest, learner, study, time.time_ns() // 1000, *place)


def _create(folder: StateFolder) -> None:
    packed = Snapshot.of(read_model(folder.source)).packed()
    has_model = (folder.model / MODEL_FILE).exists()
    if folder.members.exists() or (
        has_model and Snapshot.of(read_model(folder.model)).packed() != packed
    ):
        raise UserError(
            f"{folder.root} holds a service's model, but no journal. Restore a backup, or set "
            "another --state."
        )
    write_model(folder.model, packed)
    Journal.create(folder.journal, digest_of(folder.source) or "")


def _enter_first_model(folder: StateFolder, journal: Journal) -> None:
    """Enter the state's saved model. So far, its own counts have been its place in the journal."""
    is_source = digest_of(folder.source) == journal.source
    source = read_model(folder.source) if is_source else None
    try:
        model = read_model(folder.model)
    except UserError:
        if source is None:
            raise
        model = source
    first_counts = _counts(source or model)
    require_journal_reaches(_counts(model), journal.end(first_counts), folder.root)
    Checkpoint.of(Member(FIRST_MODEL, model, _counts(model)), journal).write(folder, ENTERED)
    place = journal.start(first_counts)
    journal.add_first_model(entrant_of(FIRST_MODEL, model, folder.source, journal.source, place))


def _counts(model: Model) -> Cursor:
    return Cursor(model.waiting.n_asked, model.waiting.n_told)
