"""Choose between SQLite and PostgreSQL. Each has a package with modules of the same names."""

from contextlib import AbstractContextManager
from importlib import import_module
from types import ModuleType
from typing import Protocol

import sqlalchemy as sa

from etdb import extras
from etdb.errors import DatabaseError
from etdb.store.sqlite.file import SqliteFile
from etdb.text import paths

_POSTGRESQL = ("postgresql://", "postgres://", "postgresql+psycopg://")
_FORMS = "a database is a file's path, or postgresql://USER@HOST/NAME"


class Location(Protocol):
    """Where a database is: a file, or a server."""

    engine: sa.Engine

    def exists(self) -> bool: ...
    def reading(self) -> AbstractContextManager[sa.Connection]: ...
    def writing(self, create: bool) -> AbstractContextManager[sa.Connection]: ...
    def reclaim_space(self) -> None: ...


def open_location(location: str) -> Location:
    name = paths.redact(location)
    if location.lower().startswith(_POSTGRESQL):
        extras.require("psycopg", "postgres")
        from etdb.store.postgresql.server import Server

        return Server(location, name)
    if paths.is_keyword_list(location):
        raise DatabaseError(f"{_FORMS}, and not a list of keywords")
    if location == ":memory:":
        from etdb.store.sqlite.memory import SqliteMemory

        return SqliteMemory(name)
    if paths.is_url(location) or not location:
        raise DatabaseError(f"{name!r}: {_FORMS}")
    return SqliteFile(paths.expand_home(location).absolute(), name)


def bulk(connection: sa.Connection) -> ModuleType:
    """Return the engine's module with `insert`, `insert_integers`, `update` and `joined`."""
    return import_module(f"etdb.store.{connection.dialect.name}.bulk")
