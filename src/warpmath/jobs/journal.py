"""The journal: an SQLite file of finished ranges, finds, and snapshots of unfinished units.

docs/architecture.md describes the format. A change to it needs a new FORMAT_VERSION and a
migration; tests/jobs/fixtures holds a journal of each version.
"""

import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from warpmath.errors import InputError, WarpmathError
from warpmath.jobs import locking, spans
from warpmath.jobs.units import Record, Snapshot

FORMAT_VERSION = 1
_APPLICATION_ID = b"WARP"
_APPLICATION_ID_OFFSET = 68  # In an SQLite file's header.
_SCHEMA = (
    f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE header (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE jobs (job TEXT PRIMARY KEY, covered TEXT NOT NULL)",
    "CREATE TABLE finds (job TEXT, span TEXT, find TEXT, UNIQUE (job, find))",
    "CREATE TABLE snapshots (job TEXT, span TEXT, position TEXT, rows BLOB, checksum INTEGER)",
)

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class History:
    """What a journal holds of one job, apart from snapshots."""

    covered: spans.Spans
    finds: tuple[Record, ...]
    unfinished: spans.Spans
    """Units that were stopped after a snapshot or a find."""


class Journal:
    """Without a path it lives in memory, so that searches need no second way to keep count."""

    def __init__(self, path: str | os.PathLike[str] | None, question: Record) -> None:
        if path == "-":
            raise InputError("the journal must be a file, not -")
        self.path = None if path is None else Path(path)
        self.is_new = True
        self._lock = threading.RLock()
        with ExitStack() as resources:
            try:
                if self.path:
                    resources.enter_context(locking.exclusive(self.path.resolve()))
                    _refuse_other_files(self.path)
                name = self.path.absolute() if self.path else ":memory:"
                self._database = sqlite3.connect(
                    name, timeout=60, isolation_level=None, check_same_thread=False
                )
            except (OSError, sqlite3.Error) as error:
                reason = getattr(error, "strerror", error)
                raise InputError(f"cannot open the journal {self.path}: {reason}") from error
            resources.callback(self._database.close)
            self._begin(question)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    def recall(self, name: str) -> Any:
        """The value under `name`, or None."""
        with self._transaction() as execute:
            row = execute("SELECT value FROM header WHERE name = ?", (name,)).fetchone()
            return row and json.loads(row[0])

    def store(self, name: str, value: object) -> None:
        with self._transaction() as execute:
            execute("INSERT OR REPLACE INTO header VALUES (?, ?)", (name, _text(value)))

    def remember(self, name: str, choose: Callable[[], _Value]) -> _Value:
        """The value first chosen under `name`: a choice that later runs must make alike.

        None is no choice, and leaves it to the next call.
        """
        stored: _Value = self.recall(name)
        if stored is None and (stored := choose()) is not None:
            self.store(name, stored)
        return stored

    def jobs(self) -> list[Record]:
        """The key of each job that has left a trace, oldest first."""
        with self._transaction() as execute:
            return [json.loads(job) for (job,) in execute("SELECT job FROM jobs ORDER BY rowid")]

    def covered(self, key: Record) -> spans.Spans:
        with self._transaction():
            return self._covered(key)

    def history(self, key: Record) -> History:
        job = (_text(key),)
        with self._transaction() as execute:
            covered = self._covered(key)
            finds = execute("SELECT span, find FROM finds WHERE job = ? ORDER BY rowid", job)
            found = [(_spans(span)[0], json.loads(find)) for span, find in finds]
            begun = [span for span, _ in found]
            begun += [
                _spans(span)[0]
                for (span,) in execute("SELECT span FROM snapshots WHERE job = ?", job)
            ]
        unfinished = spans.union(gap for span in begun for gap in spans.gaps(span, covered))
        return History(covered, tuple(find for _, find in found), unfinished)

    def snapshots(self, key: Record) -> list[Snapshot]:
        """The newest state of each unfinished item. A damaged one is left out, to be redone."""
        query = (
            "SELECT span, position, rows, checksum FROM snapshots WHERE job = ? ORDER BY rowid DESC"
        )
        parts: list[Snapshot] = []
        with self._transaction() as execute:
            taken = list(self._covered(key))
            for span, position, rows, checksum in execute(query, (_text(key),)):
                if checksum == _checksum(span, position, rows):
                    snapshot = Snapshot(_spans(span)[0], json.loads(position), rows)
                    parts += map(snapshot.part, spans.gaps(snapshot.span, taken))
                    taken.append(snapshot.span)
        return sorted(parts, key=lambda part: part.span.start)

    def add_finds(self, key: Record, span: range, finds: list[Record]) -> None:
        with self._transaction(adding=key) as execute:
            for find in finds:
                row = (_text(key), _spans_text(span), _text(find))
                execute("INSERT OR IGNORE INTO finds VALUES (?, ?, ?)", row)

    def forget_finds(self) -> None:
        """So that a search which streams them does not fill the memory. A file keeps them."""
        if self.path is None:
            with self._transaction() as execute:
                execute("DELETE FROM finds")

    def add_snapshot(self, key: Record, snapshot: Snapshot) -> None:
        state = (_spans_text(snapshot.span), _text(snapshot.position), snapshot.rows)
        with self._transaction(adding=key) as execute:
            self._drop_snapshots(key, (snapshot.span,))
            row = (_text(key), *state, _checksum(*state))
            execute("INSERT INTO snapshots VALUES (?, ?, ?, ?, ?)", row)

    def add_covered(self, key: Record, span: range) -> None:
        with self._transaction(adding=key) as execute:
            covered = spans.union([*self._covered(key), span])
            execute(
                "UPDATE jobs SET covered = ? WHERE job = ?", (_spans_text(*covered), _text(key))
            )
            self._drop_snapshots(key, covered)

    def _begin(self, question: Record) -> None:
        with self._transaction() as execute:
            (version,) = execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(
                    f"the journal {self.path} has format {version}, from a newer warpmath; "
                    f"this one reads up to format {FORMAT_VERSION}"
                )
            self.is_new = version == 0
            if self.is_new:
                for statement in _SCHEMA:
                    execute(statement)
                execute("INSERT INTO header VALUES ('question', ?)", (_text(question),))
            (text,) = execute("SELECT value FROM header WHERE name = 'question'").fetchone()
            theirs = json.loads(text)
            for name in [*question, *theirs]:
                if theirs.get(name) != question.get(name):
                    raise InputError(
                        f"the journal {self.path} belongs to another job: they differ in {name}"
                    )

    def _covered(self, key: Record) -> spans.Spans:
        row = self._database.execute("SELECT covered FROM jobs WHERE job = ?", (_text(key),))
        return _spans((row.fetchone() or ["[]"])[0])

    def _drop_snapshots(self, key: Record, within: spans.Spans) -> None:
        execute = self._database.execute
        rows = execute("SELECT rowid, span FROM snapshots WHERE job = ?", (_text(key),)).fetchall()
        for row, span in rows:
            if not spans.gaps(_spans(span)[0], within):
                execute("DELETE FROM snapshots WHERE rowid = ?", (row,))

    @contextmanager
    def _transaction(self, adding: Record | None = None) -> Iterator[Any]:
        try:
            with self._lock, self._database:
                self._database.execute("BEGIN")
                if adding is not None:
                    row = (_text(adding),)
                    self._database.execute("INSERT OR IGNORE INTO jobs VALUES (?, '[]')", row)
                yield self._database.execute
        except InputError:
            raise
        except (sqlite3.Error, ValueError, TypeError, IndexError) as error:
            code = getattr(error, "sqlite_errorcode", None)
            if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
                raise WarpmathError(f"cannot write the journal {self.path}: {error}") from error
            raise InputError(f"the journal {self.path} is damaged: {error}") from error


def _refuse_other_files(path: Path) -> None:
    """Look before SQLite does, since opening a database can change it."""
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"the journal {path} is not a regular file")
    with path.open("rb") as file:
        header = file.read(_APPLICATION_ID_OFFSET + len(_APPLICATION_ID))
    if header and header[_APPLICATION_ID_OFFSET:] != _APPLICATION_ID:
        raise InputError(f"{path} is not a warpmath journal")


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _spans_text(*ranges: range) -> str:
    return _text([[span.start, span.stop] for span in ranges])


def _spans(text: str) -> spans.Spans:
    return tuple(range(start, stop) for start, stop in json.loads(text))


def _checksum(span: str, position: str, rows: bytes) -> int:
    return zlib.crc32(rows, zlib.crc32(f"{span}{position}".encode()))
