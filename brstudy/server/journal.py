"""Every row and label that a service has acknowledged, and every change of its models.

It is a SQLite database. A model follows it with a cursor, and can be rebuilt from it.
"""

import heapq
import json
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from brstudy.errors import UserError
from brstudy.server.entries import (
    FIRST_MODEL,
    Ask,
    Asked,
    Correction,
    Cursor,
    Entrant,
    Lineup,
    ShadowAnswer,
    Tell,
    Told,
)
from brstudy.support.files import replacing

Amounts = dict[str, float | None]  # by id
JOURNAL_FORMAT = 2
STORAGE_ERRORS = (OSError, sqlite3.Error)  # such as those of a full disk
SMALL_STEP_BACK = 10_000_000  # microseconds, which the journal's times wait out
# For a quantity, `prediction` and `class` hold numbers, and `probabilities` the interval's ends.
# SQLite keeps a float in such a column as it is, or as the whole number that equals it.
_TABLES_OF_FORMAT_1 = """
    CREATE TABLE service (id TEXT, source TEXT);
    CREATE TABLE asks (
        number INTEGER PRIMARY KEY, request INTEGER, time INTEGER, id TEXT UNIQUE,
        row TEXT, prediction INTEGER, probabilities BLOB
    );
    CREATE TABLE tells (
        number INTEGER PRIMARY KEY, request INTEGER, time INTEGER, id TEXT UNIQUE,
        label TEXT, class INTEGER
    );
"""
# `amounts` holds the numbers that were told, where the classes are bands of those.
_TABLES_OF_FORMAT_2 = """
    CREATE TABLE IF NOT EXISTS {0}.classes (number INTEGER PRIMARY KEY, label TEXT);
    CREATE TABLE IF NOT EXISTS {0}.amounts (id TEXT PRIMARY KEY, amount REAL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS {0}.corrections (
        number INTEGER PRIMARY KEY, time INTEGER, id TEXT, label TEXT, class INTEGER
    );
    CREATE INDEX IF NOT EXISTS {0}.corrections_by_id ON corrections (id);
    CREATE TABLE IF NOT EXISTS {0}.models (
        number INTEGER PRIMARY KEY, source TEXT, digest TEXT, learner TEXT, study TEXT,
        time INTEGER, n_asks INTEGER, n_tells INTEGER
    );
    CREATE TABLE IF NOT EXISTS {0}.changes (
        number INTEGER PRIMARY KEY, time INTEGER, token TEXT, n_asks INTEGER,
        champion INTEGER, challenger INTEGER, predecessor INTEGER
    );
    CREATE TABLE IF NOT EXISTS {0}.answers (
        model INTEGER, number INTEGER, prediction INTEGER, outputs BLOB, PRIMARY KEY (model, number)
    ) WITHOUT ROWID;
"""
# The tells with their latest corrections.
_LABELS = """
    CREATE TEMP VIEW labels AS
    SELECT tells.number, request, tells.time, tells.id,
           coalesce(corrections.label, tells.label) AS label,
           coalesce(corrections.class, tells.class) AS class
    FROM tells LEFT JOIN corrections
    ON corrections.number = (SELECT max(number) FROM corrections WHERE id = tells.id)
"""
# SQLite checks its pages' structure, but not their content. Ours is JSON, which may hold NaN.
_FIRST_DAMAGED = """
    SELECT number FROM {table} WHERE NOT json_valid(id) OR NOT json_valid({column})
    AND NOT json_valid(replace(replace({column}, 'NaN', '0'), 'Infinity', '0'))
"""


class Journal:
    """A connection to a journal, for one thread at a time.

    Only the holder of the state's lock `writes`. A reader leaves a journal of format 1 as it is.
    """

    def __init__(self, path: Path, writes: bool = False) -> None:
        self.path = path
        self.db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        self.db.text_factory = bytes.decode  # sqlite3's own error would quote a damaged row
        try:
            self.format = self._value("PRAGMA user_version")
            if self.format > JOURNAL_FORMAT:
                raise UserError(f"{path} was written by a newer brstudy. Upgrade to open it.")
            self.service_id, self.source = self.db.execute("SELECT * FROM service").fetchone()
            if writes:
                self._require_sound()
            self.db.execute("PRAGMA journal_mode = WAL")
            self.db.execute("PRAGMA synchronous = FULL")  # a commit outlives a power cut too
            if self.format < JOURNAL_FORMAT:
                self.db.executescript(_TABLES_OF_FORMAT_2.format("main" if writes else "temp"))
            self.db.execute(_LABELS)
            self._latest_request, self._latest_time = max(map(self._latest_in, ("asks", "tells")))
        except (sqlite3.DatabaseError, UnicodeError) as error:
            self.db.close()
            raise UserError(f"{path} cannot be read: {error}. Restore a backup.") from None

    @staticmethod
    def create(path: Path, source: str) -> None:
        """Create a journal that still lacks its first model. `source` is that model's digest."""
        with replacing(path) as unfinished, closing(sqlite3.connect(unfinished)) as db, db:
            db.executescript(_TABLES_OF_FORMAT_1)
            db.execute("INSERT INTO service VALUES (?, ?)", [secrets.token_hex(8), source])

    def next_request(self, n_entries: int) -> tuple[int, range]:
        """Return a new request's place in the order, and a time for each of its entries.

        The times rise while the clock is nudged back. After a larger step they follow the clock, so
        that a date which was wrong for a moment does not stay.
        """
        now = time.time_ns() // 1000
        is_nudged = self._latest_time - SMALL_STEP_BACK < now <= self._latest_time
        first = self._latest_time + 1 if is_nudged else now
        self._latest_time = first + n_entries - 1
        self._latest_request += 1
        return self._latest_request, range(first, first + n_entries)

    def add_asks(self, asks: Sequence[Ask]) -> None:
        with self.db:
            self.db.executemany("INSERT INTO asks VALUES (?, ?, ?, ?, ?, ?, ?)", asks)

    def add_tells(self, tells: Sequence[Tell], amounts: Amounts) -> None:
        with self.db:
            self.db.executemany("INSERT INTO tells VALUES (?, ?, ?, ?, ?, ?)", tells)
            self._set_amounts(amounts)

    def add_corrections(self, corrections: Sequence[Correction], amounts: Amounts) -> None:
        with self.db:
            self.db.executemany("INSERT INTO corrections VALUES (NULL, ?, ?, ?, ?)", corrections)
            self._set_amounts(amounts)

    def add_classes(self, labels: Iterable[str]) -> None:
        with self.db:
            self.db.executemany("INSERT INTO classes VALUES (NULL, ?)", zip(labels))

    def add_answers(self, answers: Sequence[ShadowAnswer]) -> None:
        """Keep the answers. A model that is rebuilt gives some of them again."""
        with self.db:
            self.db.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?)", answers)

    def add_first_model(self, entrant: Entrant) -> None:
        """Complete a journal that is new, or of format 1."""
        with self.db:
            self._add_entrant(entrant)
            self.db.execute(f"PRAGMA user_version = {JOURNAL_FORMAT}")
        self.format = JOURNAL_FORMAT

    def add_change(self, lineup: Lineup, token: str, entrant: Entrant | None) -> None:
        """Give the models other roles, in one step. `token` names the order that asked for it."""
        retired = set(self.lineup().roles.values()) - set(lineup)
        if not lineup.followers:
            retired.add(lineup.champion)  # its answers have none left to be compared with
        change = time.time_ns() // 1000, token, self.end().n_asks, *lineup
        with self.db:
            if entrant:
                self._add_entrant(entrant)
            self.db.execute("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", change)
            self.db.executemany("DELETE FROM answers WHERE model = ?", zip(retired))

    def ask_of(self, key: str) -> Ask | None:
        found = self.db.execute("SELECT * FROM asks WHERE id = ?", [key]).fetchone()
        return found and Ask(*found)

    def codes_of(self, key: str) -> list[float]:
        """Return the codes of a row's label and of its corrections, if it has been told."""
        told = self.db.execute("SELECT class FROM tells WHERE id = ?", [key]).fetchone()
        if told is None:
            return []
        query = "SELECT class FROM corrections WHERE id = ? ORDER BY number"
        return [told[0], *(code for (code,) in self.db.execute(query, [key]))]

    def amount_of(self, key: str) -> float | None:
        return self._value("SELECT amount FROM amounts WHERE id = ?", key)

    def classes(self) -> list[str]:
        return [label for (label,) in self.db.execute("SELECT label FROM classes ORDER BY number")]

    def entrants(self) -> dict[int, Entrant]:
        return {each[0]: Entrant(*each) for each in self.db.execute("SELECT * FROM models")}

    def lineup(self) -> Lineup:
        query = "SELECT champion, challenger, predecessor FROM changes ORDER BY number DESC LIMIT 1"
        return Lineup(*self.db.execute(query).fetchone() or ())

    def has_change(self, token: str) -> bool:
        return bool(self._value("SELECT 1 FROM changes WHERE token = ?", token))

    def start(self, otherwise: Cursor | None = None) -> Cursor:
        """Return the place before its first entries. The first model may have counted some before.

        `otherwise` stands for the first model's place, while the journal does not have that.
        """
        if first := self.entrants().get(FIRST_MODEL):
            return Cursor(first.n_asks, first.n_tells)
        firsts = [self._value(f"SELECT min(number) FROM {table}") for table in ("asks", "tells")]
        pairs = zip(firsts, otherwise or (0, 0), strict=True)
        return Cursor(*(other if own is None else own - 1 for own, other in pairs))

    def end(self, otherwise: Cursor | None = None) -> Cursor:
        lasts = [self._value(f"SELECT max(number) FROM {table}") for table in ("asks", "tells")]
        return Cursor(*(a or b for a, b in zip(lasts, self.start(otherwise), strict=True)))

    def requests_after(self, cursor: Cursor, corrected: bool = False) -> Iterator[Asked | Told]:
        """Yield the requests that follow a place. Their labels are as told, or as `corrected`."""
        tells = "labels" if corrected else "tells"
        queries = [
            "SELECT request, 1, number, id, row, time FROM asks WHERE number > ? ORDER BY number",
            f"SELECT request, 0, number, id, label FROM {tells} WHERE number > ? ORDER BY number",
        ]
        self.db.execute("BEGIN")  # so that both tables are read as they are now
        try:
            both = [self.db.execute(query, [n]) for query, n in zip(queries, cursor, strict=True)]
            for _, entries in groupby(heapq.merge(*both), itemgetter(0)):
                _, is_ask, numbers, ids, contents, *times = zip(*entries, strict=True)
                parts = numbers[0], _parsed(ids), _parsed(contents)
                yield Asked(*parts, list(times[0])) if is_ask[0] else Told(*parts)
        finally:
            self.db.rollback()

    def make_whole(self) -> None:
        """Move all from the write-ahead file into its own, also if another program has it open."""
        self.db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        self.db.close()

    def _require_sound(self) -> None:
        if self._value("PRAGMA quick_check(1)") != "ok":
            raise sqlite3.DatabaseError("some of its pages are damaged")
        for table, column in (("asks", "row"), ("tells", "label")):
            if number := self._value(_FIRST_DAMAGED.format(table=table, column=column)):
                raise sqlite3.DatabaseError(f"its {column} {number:,} is damaged")

    def _add_entrant(self, entrant: Entrant) -> None:
        self.db.execute("INSERT INTO models VALUES (?, ?, ?, ?, ?, ?, ?, ?)", entrant)

    def _set_amounts(self, amounts: Amounts) -> None:
        if amounts:
            self.db.executemany("REPLACE INTO amounts VALUES (?, ?)", amounts.items())

    def _latest_in(self, table: str) -> tuple[int, int]:
        query = f"SELECT request, time FROM {table} ORDER BY number DESC LIMIT 1"
        return self.db.execute(query).fetchone() or (0, 0)

    def _value(self, query: str, *values: object) -> Any:
        found = self.db.execute(query, values).fetchone()
        return found and found[0]


def _parsed(texts: Sequence[str]) -> list[Any]:
    return json.loads(f"[{','.join(texts)}]")
