"""Opening the databases that are merged from, which are never written."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sqlalchemy as sa

from etdb.errors import DatabaseError
from etdb.store import Store, dialects, version
from etdb.store import schema as s
from etdb.store.sqlite.file import SqliteFile
from etdb.text.paths import shown


class Other:
    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self.name = name
        with self.reading() as connection:
            self.model_names: set[str] = set(connection.scalars(sa.select(s.model.c.name)))

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Two databases are in use at once, and an error must name the one that it is about."""
        with closing(ExitStack()) as stack:  # Unlike `with`, this shows the store no exception.
            connection = stack.enter_context(self._store.reading(upgrade=False))
            sa.event.listen(connection.engine, "handle_error", self._blame)
            stack.callback(sa.event.remove, connection.engine, "handle_error", self._blame)
            yield connection

    def _blame(self, context: sa.engine.ExceptionContext) -> None:
        if isinstance(context.sqlalchemy_exception, sa.exc.DBAPIError):
            cause = str(context.original_exception).partition("\n")[0]
            raise DatabaseError(f"{self.name}: cannot be read: {cause}")


@contextmanager
def opened(location: str | os.PathLike[str], progress: Callable[[str], None]) -> Iterator[Other]:
    """A server is read in place, and a file from a copy that is taken before any lock is held.

    A file's readers hold up its writers. Read in place, it would make a merge into itself wait
    for ever, and likewise two merges in opposite directions. The copy can also be upgraded.
    """
    place = os.fsdecode(location)
    name, backend = shown(place), dialects.backend_at(place)
    with ExitStack() as stack:
        if isinstance(backend, SqliteFile):
            progress(f"Reading {name}")
            copy = Path(stack.enter_context(TemporaryDirectory(prefix="etdb-"))) / "other.etdb"
            _copy_file(backend, copy)
            store = stack.enter_context(closing(Store(copy)))
            try:
                store.upgrade()
            except DatabaseError as error:
                raise DatabaseError(f"{name}: in its temporary copy, {error}") from error
        else:
            store = stack.enter_context(closing(Store(place)))
        yield Other(store, name)


def _copy_file(file: SqliteFile, copy: Path) -> None:
    with file.reading() as connection:
        if version.read(connection, file.name) is None:
            raise DatabaseError(f"{file.name}: the database is empty; `etdb load` fills it")
        original: Any = connection.connection.driver_connection
        try:
            with closing(sqlite3.connect(copy)) as target:
                target.execute("PRAGMA synchronous = OFF")
                original.backup(target)
        except sqlite3.Error as error:
            raise DatabaseError(
                f"{file.name}: cannot be copied to {copy.parent.parent}: {error}. "
                "TMPDIR names another folder"
            ) from error
