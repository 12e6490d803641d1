"""Notes outside the journal how far that has come, so that the loss of its end is noticed.

SQLite takes a write-ahead file that is missing or damaged for one that was never written.
"""

import json
from contextlib import suppress

from brstudy.errors import UserError
from brstudy.server.entries import Cursor
from brstudy.server.journal import Journal
from brstudy.server.state_folder import StateFolder


class Progress:
    """A note that is old or lost does no harm, so no request waits for it to reach the disk."""

    def __init__(self, folder: StateFolder) -> None:
        self.file = folder.progress
        self._noted = Cursor(0, 0)
        with suppress(OSError, ValueError, TypeError):
            self._noted = Cursor(*map(int, json.loads(self.file.read_bytes())))

    def note(self, cursor: Cursor) -> None:
        if cursor != self._noted:
            with suppress(OSError):
                self.file.write_text(json.dumps(cursor))
                self._noted = cursor

    def require_reached_by(self, journal: Journal) -> None:
        noted, end = self._noted, journal.end()
        if noted.is_past(end):
            raise UserError(
                f"{journal.path} has lost its last requests: it ends at row {end.n_asks:,} and "
                f"label {end.n_tells:,}, but had reached {noted.n_asks:,} and {noted.n_tells:,}. "
                "Its journal.db-wal was removed or damaged. Put back both files, or delete "
                f"{self.file} to go on without those requests."
            )
