"""Transactions on a PostgreSQL server. The database is the connection's current schema."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.adapt import Buffer, Loader
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.dialects.postgresql.base import PGDDLCompiler

from etdb.errors import DatabaseError
from etdb.store.schema import metadata, sample
from etdb.store.waiting import waiting_for

CONNECT_WAIT_SECONDS = 10
LOCK_WAIT_SECONDS = 600

#: Classes of SQLSTATE that are not etdb's bugs: the connection, rights, limits, text that the
#: server cannot hold, a read-only replica, a missing schema, a lock, a shutdown or damage.
_ENVIRONMENT_ERRORS = ("08", "22021", "22P05", "25006", "28", "3D", "3F", "40", "42501", "5", "XX")
_ADVICE = "percent-encode any @, /, ?, &, % or space in its user name, password and parameters"

# psycopg logs a lost connection besides raising it, and without a handler Python would print that.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


class _Compiler(PGDDLCompiler):
    def get_column_specification(self, column: sa.Column[Any], **options: Any) -> str:
        """Make text sort by its bytes, as in SQLite, whatever the server's locale."""
        text: str = super().get_column_specification(column, **options)  # type: ignore[no-untyped-call]
        return f'{text} COLLATE "C"' if isinstance(column.type, sa.Text) else text

    def visit_foreign_key_constraint(
        self, constraint: sa.ForeignKeyConstraint, **options: Any
    ) -> Any:
        """Omit `sample`'s: they cost a trigger per sample, and a scan per deleted iteration."""
        if constraint.table.name == sample.name:
            return None
        return super().visit_foreign_key_constraint(constraint, **options)  # type: ignore[no-untyped-call]


class _NumberLoader(Loader):
    """Loads `numeric`, such as a sum of integers, as an int or a float instead of a Decimal."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)


class Server:
    """A database on a server. Writers take turns, as on SQLite, and readers never wait."""

    def __init__(self, url: str, name: str) -> None:
        self.name = name
        self._parameters = _parameters_of(url, name)
        self.engine = sa.create_engine(
            "postgresql+psycopg://", creator=self._open, poolclass=sa.NullPool
        )
        self.engine.dialect.ddl_compiler = _Compiler

    def exists(self) -> bool:
        return True

    def _open(self) -> psycopg.Connection[Any]:
        # Prepared statements would keep a plan that was made while a table was empty.
        connection = psycopg.connect(**self._parameters, prepare_threshold=None)
        connection.adapters.register_loader("numeric", _NumberLoader)
        return connection

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction("REPEATABLE READ, READ ONLY")

    @contextmanager
    def writing(self, create: bool) -> Iterator[sa.Connection]:
        """Hold the lock from the start, so that ids and checks cannot go stale."""
        with self._transaction("READ COMMITTED") as connection:
            lock = "SELECT pg_advisory_xact_lock(hashtext('etdb'), hashtext(current_schema()))"
            with waiting_for(self.name):
                connection.exec_driver_sql(lock)
            yield connection
            connection.commit()

    @contextmanager
    def _transaction(self, isolation: str) -> Iterator[sa.Connection]:
        with self._translate_errors(), self.engine.connect() as connection:
            # Compiling one of these short queries takes far longer than running it.
            connection.exec_driver_sql(
                f"SET TRANSACTION ISOLATION LEVEL {isolation}; SET LOCAL jit = off; "
                f"SET LOCAL extra_float_digits = 3; SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'"
            )
            yield connection

    def reclaim_space(self) -> None:
        """Free the space for later loads. Shrinking the files would lock readers out."""
        with self._translate_errors(), self._open() as connection:
            connection.autocommit = True
            connection.execute(f"VACUUM {', '.join(metadata.tables)}")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn what can go wrong with the server into etdb's error. Bugs pass through."""
        try:
            yield
        except (sa.exc.DBAPIError, psycopg.Error) as error:
            original: Any = getattr(error, "orig", error)
            if not is_environment_error(original):
                raise
            # Not chained: a traceback that shows its frames' variables would show the password.
            raise DatabaseError(f"{self.name}: {self._cause_of(original)}") from None

    def _cause_of(self, error: psycopg.Error) -> str:
        cause = error.diag.message_primary or str(error).partition("\n")[0]
        cause = re.sub(r"^connection (is bad|failed): ", "", cause)
        is_lost = error.sqlstate in (None, "57P01") and not cause.startswith("connection to")
        return f"the connection was lost, or never made: {cause}" if is_lost else cause


def is_environment_error(error: BaseException) -> bool:
    if not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_ENVIRONMENT_ERRORS)


def _parameters_of(url: str, name: str) -> dict[str, Any]:
    """Parse the URL safely: libpq's errors quote it, and may show a password as the host."""
    rest = url.partition("://")[2]
    credentials = rest.rpartition("@")[0]
    wait = os.environ.get("PGCONNECT_TIMEOUT", CONNECT_WAIT_SECONDS)
    defaults = {"connect_timeout": wait, "fallback_application_name": "etdb"}
    if not set(credentials) & set("@/?"):
        with suppress(psycopg.Error, ValueError):
            given = conninfo_to_dict(f"postgresql://{rest}")
            return defaults | given | {"client_encoding": "UTF8"}
    raise DatabaseError(f"{name}: not a valid PostgreSQL URL; {_ADVICE}")
