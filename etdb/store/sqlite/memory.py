"""The database of `connect(":memory:")`."""

from __future__ import annotations

import threading
import uuid
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from etdb.errors import DatabaseError
from etdb.store.sqlite.file import SqliteFile


class SqliteMemory(SqliteFile):
    """A private database in memory, which lasts as long as this object."""

    def __init__(self, name: str) -> None:
        super().__init__(Path.cwd(), name)
        self.uri = f"file:etdb-{uuid.uuid4()}?mode=memory&cache=shared"
        # Connections to a shared cache fail rather than wait for each other's locks.
        self._turn = threading.RLock()
        # SQLite frees the database when its last connection closes.
        weakref.finalize(self, self._open().close)

    @classmethod
    def copy_of(cls, file: SqliteFile) -> SqliteMemory:
        copy = cls(file.name)
        with file.reading() as connection, closing(copy._open()) as target:
            original: Any = connection.connection.driver_connection
            original.backup(target)
        return copy

    def exists(self) -> bool:
        return True

    def _require_file(self, create: bool) -> None:
        """There is no file to check."""

    @contextmanager
    def _locked(self, opening: list[str], create: bool = False) -> Iterator[sa.Connection]:
        with self._turn:
            try:
                with super()._locked(opening, create) as connection:
                    yield connection
            except sa.exc.OperationalError as error:
                if "is locked" not in str(error.orig):
                    raise
                cause = "a callback cannot use a database in memory while it is being written"
                raise DatabaseError(f"{self.name}: {cause}") from error
