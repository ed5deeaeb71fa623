"""Everything that is particular to SQLite."""

from __future__ import annotations

import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite.base import SQLiteDDLCompiler

from etdb.errors import DatabaseError, UsageError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

LOCK_WAIT_SECONDS = 600.0
MAX_PARAMETERS = 999  # The limit of SQLite before 3.32.

_RECURSIVE = 33  # sqlite3.SQLITE_RECURSIVE, which not every build of Python has.
_READING_ACTIONS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, _RECURSIVE}
_READING_PRAGMAS = {
    "foreign_key_check",
    "foreign_key_list",
    "index_info",
    "index_list",
    "integrity_check",
    "quick_check",
    "table_info",
    "table_list",
    "table_xinfo",
}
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
            self._require_file()
            inode = self.path.stat().st_ino
            with self.engine.connect() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                # While we waited, a first load that failed may have taken its file away again.
                if self.path.exists() and self.path.stat().st_ino == inode:
                    yield connection
                    return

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
            cause = _cause_of(getattr(error, "orig", error))
            if cause is None:
                raise
            raise DatabaseError(f"{self.name}: {cause}") from error
        except OSError as error:
            if error.filename is None or Path(error.filename) != self.path:
                raise
            raise DatabaseError(f"{self.name}: cannot be opened: {error.strerror}") from error


def _cause_of(error: BaseException) -> str | None:
    if "malformed JSON" in str(error):
        return None
    return next((cause for words, cause in _CAUSES.items() if words in str(error)), None)


def run_query(
    connection: sa.Connection, query: str, params: Mapping[str, Any] | Sequence[Any]
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Run a user's statement, which may read this database and do nothing else."""
    driver = connection.connection.driver_connection
    assert driver is not None
    # Setting up a table-valued function counts as a write the first time, so do that first.
    for function in ("json_each('[]')", "pragma_table_info('model')"):
        with suppress(sqlite3.OperationalError):
            driver.execute(f"SELECT 1 FROM {function}").fetchall()
    driver.set_authorizer(_allow_reading)
    # Python handles Ctrl-C only when it gets to run.
    driver.set_progress_handler(lambda: 0, 100_000)
    try:
        cursor = driver.execute(query, params)
        return [column[0] for column in cursor.description or ()], cursor.fetchall()
    except (sqlite3.Error, sqlite3.Warning, OverflowError, ValueError) as error:
        if str(error) == "interrupted":
            raise KeyboardInterrupt from None
        if "authoriz" in str(error) or "within a transaction" in str(error):
            raise UsageError("sql is read-only: it runs queries, and changes nothing") from error
        if isinstance(error, sqlite3.Error) and "no such" not in str(error) and _cause_of(error):
            raise
        raise UsageError(f"the query failed: {error}") from error
    finally:
        driver.set_authorizer(lambda *_: sqlite3.SQLITE_OK)


def _allow_reading(action: int, subject: str | None, *_: object) -> int:
    # query_only alone would still let ATTACH and VACUUM INTO create other files.
    is_lookup = action == sqlite3.SQLITE_PRAGMA and str(subject).lower() in _READING_PRAGMAS
    return sqlite3.SQLITE_OK if action in _READING_ACTIONS or is_lookup else sqlite3.SQLITE_DENY


def insert(
    connection: sa.Connection, table: sa.Table, columns: Mapping[str, Sequence[Any]]
) -> None:
    """Insert columns of equal length, without SQLAlchemy's work on each parameter."""
    filled = {name: cells for name, cells in columns.items() if not _is_constant(cells, None)}
    if not filled:
        return
    # Binding is most of the work, so an integer that every row has goes into the statement.
    marks = {
        name: str(cells[0]) if _is_one_integer(cells) else "?" for name, cells in filled.items()
    }
    bound = [_without_none(table.c[name], filled[name]) for name in filled if marks[name] == "?"]
    row = ",".join(marks.values())
    # Many rows a statement is fastest. OR FAIL spares SQLite a journal with which to undo each
    # statement: an error undoes the whole transaction anyway.
    names = ", ".join(table.c[name].name for name in filled)
    head = f"INSERT OR FAIL INTO {table.name} ({names}) VALUES "
    count, width = len(next(iter(filled.values()))), len(bound)
    flat: list[Any] = [None] * (count * width)
    for place, column in enumerate(bound):
        flat[place::width] = column
    cursor, batch = connection.connection.cursor(), MAX_PARAMETERS // len(filled)
    for start in range(0, count, batch):
        rows = ",".join([f"({row})"] * min(batch, count - start))
        cursor.execute(head + rows, flat[start * width : (start + batch) * width])


def _is_constant(cells: Sequence[Any], value: object) -> bool:
    return not cells or (cells[0] is value is cells[-1] and cells.count(value) == len(cells))


def _is_one_integer(cells: Sequence[Any]) -> bool:
    return type(cells[0]) is int and _is_constant(cells, cells[0])


def _without_none(column: sa.Column[Any], cells: Sequence[Any]) -> Sequence[Any]:
    """SQLite stores NaN as null, and the driver binds it far faster than it does None."""
    return [math.nan if cell is None else cell for cell in cells] if column.nullable else cells


def update(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Set the columns that the rows name, finding each by its key."""
    [key] = table.primary_key.columns.keys()
    changes = ", ".join(f"{table.c[name].name} = :{name}" for name in rows[0] if name != key)
    statement = f"UPDATE {table.name} SET {changes} WHERE {key} = :{key}"
    connection.connection.cursor().executemany(statement, rows)


def insert_integers(connection: sa.Connection, table: sa.Table, rows: NDArray[np.int64]) -> None:
    """Insert a matrix that has the table's columns. Many rows a statement is fastest."""
    width = rows.shape[1]
    batch = MAX_PARAMETERS // width
    whole = len(rows) // batch * batch
    marks = f"({','.join('?' * width)})"
    cursor = connection.connection.cursor()
    for part, size in ((rows[:whole], batch), (rows[whole:], 1)):
        statement = f"INSERT INTO {table.name} VALUES {','.join([marks] * size)}"
        cursor.executemany(statement, part.reshape(-1, size * width).tolist())
