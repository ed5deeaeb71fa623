"""Open the source databases of a merge, which are never written, and rename their models."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from typing import Any

import sqlalchemy as sa

from etdb.errors import DatabaseError, UsageError
from etdb.ingest.importers.options import LoadOptions
from etdb.notes import warn
from etdb.output.scratch import scratch_folder
from etdb.store import Store, dialects, version
from etdb.store import schema as s
from etdb.store.names import unknown
from etdb.store.sqlite.file import SqliteFile, cause_of
from etdb.store.sqlite.unnamed import SqliteUnnamed
from etdb.text.arguments import option
from etdb.text.paths import redact

_COPY = "its temporary copy"
#: An unnamed copy cannot be left behind, but stays open. Any further copies go in a folder.
_UNNAMED_COPIES = 32


class SourceDatabase:
    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self.name = name
        with self.reading() as connection:
            self.model_names: set[str] = set(connection.scalars(sa.select(s.model.c.name)))

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Yield a connection whose errors name this database, since two are in use at once."""
        with closing(ExitStack()) as stack:  # Unlike `with`, this hides exceptions from the store.
            connection = stack.enter_context(self._store.reading(upgrade=False))
            sa.event.listen(connection.engine, "handle_error", self._on_error)
            stack.callback(sa.event.remove, connection.engine, "handle_error", self._on_error)
            yield connection

    def _on_error(self, context: sa.engine.ExceptionContext) -> None:
        if isinstance(context.sqlalchemy_exception, sa.exc.DBAPIError):
            cause = str(context.original_exception).partition("\n")[0]
            raise DatabaseError(f"{self.name}: cannot be read: {cause}")


@contextmanager
def open_sources(
    locations: Sequence[str | os.PathLike[str]], progress: Callable[[str], None]
) -> Iterator[list[SourceDatabase]]:
    """Open the sources: a server directly, and a file as a copy made before any lock is taken.

    A file's readers block its writers, so without the copy a merge into itself would deadlock,
    as would two merges in opposite directions. The copy can also be upgraded.
    """
    with ExitStack() as stack:
        folder = cache(lambda: stack.enter_context(scratch_folder()))
        sources = []
        for number, where in enumerate(map(os.fsdecode, locations)):
            name, backend = redact(where), dialects.open_location(where)
            if isinstance(backend, SqliteFile):
                progress(f"Reading {name}")
                copy: SqliteFile = SqliteUnnamed(_COPY)
                if number >= _UNNAMED_COPIES:
                    copy = SqliteFile(folder() / f"{number}.etdb", _COPY)
                    copy.path.touch()
                store = stack.enter_context(closing(Store(_COPY, copy)))
                _copy_file(backend, copy)
                _upgrade_copy(copy, name)
            else:
                store = stack.enter_context(closing(Store(where, backend)))
            sources.append(SourceDatabase(store, name))
        yield sources


def _copy_file(file: SqliteFile, copy: SqliteFile) -> None:
    with file.reading() as connection:
        if version.read(connection, file.name) is None:
            raise DatabaseError(f"{file.name}: the database is empty; `etdb load` fills it")
        original: Any = connection.connection.driver_connection
        try:
            with closing(copy.engine.raw_connection()) as opened:
                target: Any = opened.driver_connection
                target.execute("PRAGMA synchronous = OFF")
                original.backup(target)
        except sqlite3.Error as error:
            raise DatabaseError(
                f"{file.name}: cannot be copied to the temporary folder: "
                f"{cause_of(error) or error}. Set TMPDIR to use another folder"
            ) from error


def _upgrade_copy(copy: SqliteFile, name: str) -> None:
    try:
        with copy.writing(create=False) as connection:
            is_current = version.read(connection, _COPY) == version.CURRENT
            had_passwords = [] if is_current else version.migrate(connection, _COPY)
    except DatabaseError as error:
        raise DatabaseError(f"{name}: in {error}") from error
    if had_passwords:
        warn(f"{name} holds a URL's password, which is not copied, in {', '.join(had_passwords)}")


class Renaming:
    """The models' new names. `OLD` applies to every source, and `OLD@OTHER` to that one only."""

    def __init__(self, rename: Mapping[str, str], others: Sequence[SourceDatabase]) -> None:
        self._others = others
        self._new: dict[tuple[str, str | None], str] = {}
        for old, new in rename.items():
            LoadOptions(model=new)  # Validates the name as a load does.
            model, is_narrowed, location = old.partition("@")
            where = redact(location) if is_narrowed else None
            self._require(model, where)
            self._new[model, where] = new

    def _require(self, model: str, where: str | None) -> None:
        selected = [other for other in self._others if where in (None, other.name)]
        models = sorted({name for other in selected for name in other.model_names})
        if not selected:
            error = unknown("database to merge", where or "", [o.name for o in self._others])
            raise UsageError(f"{option('rename')}: {error}")
        if model not in models:
            raise UsageError(f"{option('rename')}: {unknown('model to merge', model, models)}")

    def new_name(self, other: SourceDatabase, model: str) -> str:
        return self._new.get((model, other.name)) or self._new.get((model, None), model)

    def key_for(self, database: str, model: str) -> str:
        """Return the `OLD` that selects this database's model and no other's."""
        is_unique = sum(model in other.model_names for other in self._others) == 1
        return model if is_unique else f"{model}@{database}"
