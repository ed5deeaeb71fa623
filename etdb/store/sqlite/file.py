"""Transactions on one SQLite file."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite.base import SQLiteDDLCompiler

from etdb.errors import DatabaseError

LOCK_WAIT_SECONDS = 600.0

_CAUSES = {
    "not a database": "not an etdb database: it is not an SQLite file",
    "malformed": "the database is damaged",
    "locked": "the database is locked by another process",
    "readonly": "the database or its folder is read-only",
    "is full": "the disk is full; nothing was changed",
    "unable to open": "cannot be opened: check its folder and its permissions",
    "disk I/O": "the disk could not be read or written; nothing was changed",
}


class _CommentingCompiler(SQLiteDDLCompiler):
    """SQLite has no column comments, but keeps a table's text, which `.schema` shows."""

    def get_column_specification(self, column: sa.Column[Any], **options: Any) -> str:
        text: str = super().get_column_specification(column, **options)  # type: ignore[no-untyped-call]
        return f"{text} /* {column.comment} */" if column.comment else text


class SqliteFile:
    """Transactions on one file. The rollback journal keeps it a single file at rest."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.name = name
        self.engine = sa.create_engine("sqlite://", creator=self._open, poolclass=sa.NullPool)
        self.engine.dialect.ddl_compiler = _CommentingCompiler

    def exists(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def _open(self) -> sqlite3.Connection:
        # Never mode=ro: only a writable connection can roll back what a killed load left behind.
        # Foreign keys stay unenforced; `deletion` says why.
        uri = f"{self.path.as_uri()}?mode=rw"
        return sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_SECONDS, isolation_level=None)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        self._require_file()
        with self._explained(), self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA query_only = ON")
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self, create: bool) -> Iterator[sa.Connection]:
        """Hold the write lock from the start, so that ids and checks cannot go stale."""
        with self._explained():
            is_new = create and not self.path.exists()
            try:
                with self._locked(create) as connection:
                    yield connection
                    connection.commit()
            except BaseException:
                if is_new:
                    self._discard_if_empty()
                raise

    @contextmanager
    def _locked(self, create: bool) -> Iterator[sa.Connection]:
        while True:
            if create and not self.path.exists():
                self.path.touch()
            if not create or self.path.exists():
                self._require_file()
            # At any moment, a first load that failed may take its file away again.
            identity = self._identity()
            with ExitStack() as stack:
                try:
                    connection = stack.enter_context(self.engine.connect())
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                except sa.exc.DBAPIError:
                    if identity and identity == self._identity():
                        raise
                    continue
                if identity and identity == self._identity():
                    yield connection
                    return

    def _identity(self) -> int | None:
        try:
            return self.path.stat().st_ino or 1  # Some file systems have no such numbers.
        except FileNotFoundError:
            return None

    def reclaim_space(self) -> None:
        """Rewrite the file without its free pages. This too is all or nothing."""
        with self._explained(), self.engine.connect() as connection:
            if connection.exec_driver_sql("PRAGMA freelist_count").scalar():
                connection.exec_driver_sql("VACUUM")

    def _discard_if_empty(self) -> None:
        with suppress(OSError, sa.exc.DBAPIError, DatabaseError), self._locked(create=False):
            if self.path.stat().st_size == 0:
                self.path.unlink()

    def _require_file(self) -> None:
        if self.path.is_dir():
            raise DatabaseError(f"{self.name}: this is a folder, not a database")
        if not self.path.exists():
            raise DatabaseError(f"{self.name}: no such database; `etdb load` creates one")
        if self.path.stat().st_size == 1:  # SQLite would take it for an empty file.
            raise DatabaseError(f"{self.name}: {_CAUSES['not a database']}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn what can go wrong with the file into etdb's error. Bugs pass through."""
        try:
            yield
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            cause = cause_of(getattr(error, "orig", error))
            if cause is None:
                raise
            raise DatabaseError(f"{self.name}: {cause}") from error
        except OSError as error:
            if error.filename is None or Path(error.filename) != self.path:
                raise
            raise DatabaseError(f"{self.name}: cannot be opened: {error.strerror}") from error


def cause_of(error: BaseException) -> str | None:
    if "malformed JSON" in str(error):
        return None
    return next((cause for words, cause in _CAUSES.items() if words in str(error)), None)
