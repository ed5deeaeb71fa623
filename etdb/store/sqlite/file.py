"""Transactions on one SQLite file."""

import errno
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from etdb.errors import DatabaseError
from etdb.store.sqlite.tables import CommentingCompiler
from etdb.store.waiting import waiting_for

LOCK_WAIT_SECONDS = 600.0
#: Ctrl-C cannot interrupt SQLite's own wait for a lock, so it waits only this long at a time.
_BUSY_TIMEOUT_SECONDS = 0.2

_CAUSES = {
    "not a database": "not an etdb database: it is not an SQLite file",
    "malformed": "the database is damaged",
    "locked": "the database is locked by another process",
    "readonly": "the database or its folder is read-only",
    "is full": "the disk is full; nothing was changed",
    "unable to open": "cannot be opened: check its folder and its permissions",
    "disk I/O": "the disk could not be read or written, and may be full; nothing was changed",
}


class SqliteFile:
    """A database in one file. With the rollback journal, no other file remains after a write."""

    pool: type[sa.Pool] = sa.NullPool

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.name = name
        # Never mode=ro: only a writable connection can roll back what a killed load left behind.
        self.uri = f"{path.as_uri()}?mode=rw"
        self.engine = sa.create_engine(
            "sqlite://", creator=self._open, poolclass=self.pool, enable_from_linting=False
        )
        self.engine.dialect.ddl_compiler = CommentingCompiler

    def exists(self) -> bool:
        with self._translate_errors():
            return self.path.is_file() and self.path.stat().st_size > 0

    def is_writable(self) -> bool:
        """Whether this user may write the file, and the journal beside it."""
        file = self.path.resolve()
        return os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)

    def _open(self) -> sqlite3.Connection:
        # Foreign keys stay unenforced; `Writer.delete` says why.
        driver = sqlite3.connect(
            self.uri,
            uri=True,
            timeout=_BUSY_TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        # Python handles Ctrl-C only when it gets to run.
        driver.set_progress_handler(lambda: 0, 100_000)
        return driver

    def _execute_waiting(self, connection: sa.Connection, statement: str) -> None:
        """Run a statement that takes a lock, waiting for other processes to let go of theirs."""
        if _try_execute(connection, statement):
            return
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        with waiting_for(self.name):
            while not _try_execute(connection, statement):
                if time.monotonic() > deadline:
                    raise DatabaseError(f"{self.name}: {_CAUSES['locked']}")
                time.sleep(0.01)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        # The first read takes the lock.
        opening = ["PRAGMA query_only = ON", "BEGIN", "PRAGMA schema_version"]
        with self._translate_errors(), self._locked(opening) as connection:
            yield connection

    @contextmanager
    def writing(self, create: bool) -> Iterator[sa.Connection]:
        """Hold the write lock from the start, so that ids and checks cannot go stale."""
        with self._translate_errors():
            try:
                with self._locked(["BEGIN IMMEDIATE"], create) as connection:
                    # While a reader holds the file, keep pages in memory rather than wait for it.
                    connection.exec_driver_sql("PRAGMA busy_timeout = 0")
                    yield connection
                    self._execute_waiting(connection, "COMMIT")
            except BaseException:
                # A failed first load leaves its empty file: another process may have it open.
                self._finish_rollback()
                raise

    @contextmanager
    def _locked(self, opening: list[str], create: bool = False) -> Iterator[sa.Connection]:
        """Connect, and run the statements that take the lock."""
        self._require_file(create)
        with self.engine.connect() as connection:
            for statement in opening:
                self._execute_waiting(connection, statement)
            yield connection

    def reclaim_space(self) -> None:
        """Rewrite the file without what was deleted. This too is all or nothing."""
        with self._translate_errors(), self.engine.connect() as connection:
            self._execute_waiting(connection, "VACUUM")

    def _finish_rollback(self) -> None:
        """Roll back now. SQLite may leave it to the next reader, and a full disk stays full."""
        with suppress(sa.exc.DBAPIError), self.engine.connect() as connection:
            _try_execute(connection, "PRAGMA schema_version")

    def _require_file(self, create: bool) -> None:
        if create and not self.path.exists():
            self.path.touch()
        if self.path.is_dir():
            raise DatabaseError(f"{self.name}: this is a folder, not a database")
        if not self.path.exists():
            raise DatabaseError(f"{self.name}: no such database; `etdb load` creates one")
        # SQLite would take a device, or a single byte, for an empty file.
        if not self.path.is_file() or self.path.stat().st_size == 1:
            raise DatabaseError(f"{self.name}: {_CAUSES['not a database']}")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn what can go wrong with the file into etdb's error. Bugs pass through."""
        try:
            yield
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            original = getattr(error, "orig", error)
            if str(original) == "interrupted":
                raise KeyboardInterrupt from None
            cause = cause_of(original)
            if cause is None:
                raise
            raise DatabaseError(f"{self.name}: {cause}") from error
        except OSError as error:
            if error.filename is None or Path(error.filename) != self.path:
                raise
            raise DatabaseError(f"{self.name}: cannot be opened: {error.strerror}") from error


def _try_execute(connection: sa.Connection, statement: str) -> bool:
    """Return False if the database is locked, which leaves the transaction as it was."""
    try:
        connection.exec_driver_sql(statement).close()
    except sa.exc.OperationalError as error:
        if "database is locked" not in str(error.orig):
            raise
        return False
    return True


def cause_of(error: BaseException) -> str | None:
    if "malformed JSON" in str(error):
        return None
    if "unable to open" in str(error) and _is_short_of_descriptors():
        return "too many open files; close some, or raise the limit with `ulimit -n`"
    return next((cause for words, cause in _CAUSES.items() if words in str(error)), None)


def _is_short_of_descriptors() -> bool:
    """SQLite does not say why it could not open a file. A write takes up to four at once."""
    try:
        with ExitStack() as stack:
            for _ in range(4):
                stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        return error.errno in (errno.EMFILE, errno.ENFILE)
    return False
