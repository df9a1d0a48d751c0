"""The SQLite file behind ``DistanceCache(path=...)``."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Hashable, Iterator

from metricspace.core.errors import StorageError
from metricspace.core.runtime.locks import awaited_by_forks

_APPLICATION_ID = 0x4D534443  # "MSDC"
_FORMAT = 1
_COMMIT_SECONDS = 1.0
_WAIT_SECONDS = 60.0

# A child must not use its parent's connection, nor close it: closing drops the file's locks.
_INHERITED: list[sqlite3.Connection] = []


class DiskCache:
    """A table of distances by the digests of query and item. Nothing is ever evicted."""

    def __init__(self, path: str) -> None:
        self._path = path
        # A child that was forked during a commit would take the file to be locked forever.
        self._lock = awaited_by_forks(threading.RLock())
        self._pending: dict[tuple[Hashable, Hashable], float] = {}
        self._committed = time.monotonic()
        self._connection: sqlite3.Connection | None = None
        self._process = os.getpid()
        with self._database() as database, database:
            database.execute("BEGIN IMMEDIATE")
            self._adopt(database)

    def _adopt(self, database: sqlite3.Connection) -> None:
        (application,) = database.execute("PRAGMA application_id").fetchone()
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if application == 0 and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {_FORMAT}")
            database.execute(
                "CREATE TABLE distances (query BLOB, item BLOB, distance REAL NOT NULL,"
                " PRIMARY KEY (query, item)) WITHOUT ROWID"
            )
        elif application != _APPLICATION_ID:
            raise StorageError(f"{self._path} is another program's database, not a distance cache")
        elif version > _FORMAT:
            raise StorageError(f"{self._path} is from a newer metricspace (format {version})")

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._connection is not None and self._process != os.getpid():
                _INHERITED.append(self._connection)
                self._connection, self._process = None, os.getpid()
            try:
                if self._connection is None:
                    self._connection = sqlite3.connect(
                        self._path, timeout=_WAIT_SECONDS, check_same_thread=False
                    )
                yield self._connection
            except sqlite3.Error as error:
                raise StorageError(
                    f"cannot use the distance cache {self._path}: {error}"
                ) from error

    def __len__(self) -> int:
        self.commit()
        with self._database() as database:
            return database.execute("SELECT count(*) FROM distances").fetchone()[0]

    def get(self, query: Hashable, item: Hashable) -> float | None:
        with self._database() as database:
            if (query, item) in self._pending:
                return self._pending[query, item]
            found = database.execute(
                "SELECT distance FROM distances WHERE query = ? AND item = ?", (query, item)
            ).fetchall()
        return found[0][0] if found else None

    def put(self, query: Hashable, item: Hashable, distance: float) -> None:
        with self._lock:
            self._pending[query, item] = distance
            if time.monotonic() - self._committed >= _COMMIT_SECONDS:
                self.commit()

    def commit(self) -> None:
        with self._database() as database:
            if self._pending:
                rows = [(*pair, distance) for pair, distance in self._pending.items()]
                with database:
                    database.executemany("INSERT OR IGNORE INTO distances VALUES (?, ?, ?)", rows)
                self._pending.clear()
            self._committed = time.monotonic()

    def __del__(self) -> None:
        if self._connection is not None and self._process == os.getpid():
            self._connection.close()
