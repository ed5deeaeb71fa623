"""Run a user's SQL on SQLite, read-only."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.store.sqlite.file import cause_of

_RECURSIVE = 33  # sqlite3.SQLITE_RECURSIVE, which not every build of Python has.
_READING_ACTIONS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, _RECURSIVE}
_READING_PRAGMAS = {
    *("foreign_key_check", "integrity_check", "quick_check"),
    *("foreign_key_list", "index_info", "index_list", "table_info", "table_list", "table_xinfo"),
}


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
    try:
        cursor = driver.execute(query, params)
        return [column[0] for column in cursor.description or ()], cursor.fetchall()
    except (sqlite3.Error, sqlite3.Warning, OverflowError, ValueError) as error:
        if str(error) == "interrupted":
            raise KeyboardInterrupt from None
        if "authoriz" in str(error) or "within a transaction" in str(error):
            raise UsageError("sql is read-only: it runs queries, and changes nothing") from error
        if isinstance(error, sqlite3.Error) and "no such" not in str(error) and cause_of(error):
            raise
        raise UsageError(f"the query failed: {error}") from error
    finally:
        driver.set_authorizer(lambda *_: sqlite3.SQLITE_OK)


def _allow_reading(action: int, subject: str | None, *_: object) -> int:
    # query_only alone would still let ATTACH and VACUUM INTO create other files.
    is_lookup = action == sqlite3.SQLITE_PRAGMA and str(subject).lower() in _READING_PRAGMAS
    return sqlite3.SQLITE_OK if action in _READING_ACTIONS or is_lookup else sqlite3.SQLITE_DENY
