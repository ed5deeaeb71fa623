"""Run a user's SQL on PostgreSQL, read-only."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.store.postgresql.server import is_environment_error

#: The last two groups match placeholders. The rest match text in which `:` and `?` are literal.
_TOKENS = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)|\b[eE]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|::"""
    r"|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)|:(?P<name>[^\W\d]\w*)|(?P<mark>\?)",
    re.DOTALL,
)
_QUERY = re.compile(r"[\s(]*(?:select|with|values|table)\b", re.IGNORECASE)
#: Makes the server stop a query after Ctrl-C. This needs PostgreSQL 14 or later, on Linux.
_STOP_WITH_CLIENT = (
    "SELECT set_config(name, '1000', true) FROM pg_settings "
    "WHERE name = 'client_connection_check_interval' AND version() LIKE '%linux%'"
)
_READ_ONLY = "sql is read-only: it runs queries, and changes nothing"


def run_query(
    connection: sa.Connection, query: str, params: Mapping[str, Any] | Sequence[Any]
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Run one query. The transaction is read-only, and a cursor accepts nothing but a query."""
    statement, values = _numbered(query, params)
    if not statement.strip("; \t\r\n"):
        return [], []
    if not _QUERY.match(statement):
        raise UsageError(f"{_READ_ONLY}. On a server, begin with SELECT, WITH, VALUES or TABLE")
    driver = connection.connection.driver_connection
    assert driver is not None
    connection.execute(sa.text(_STOP_WITH_CLIENT))
    try:
        with psycopg.RawServerCursor(driver, "query") as cursor:
            cursor.execute(statement.encode(), values)
            names = [column.name for column in cursor.description or ()]
            return names, [tuple(map(_as_sqlite, row)) for row in cursor.fetchall()]
    except (psycopg.Error, ValueError) as error:
        state = getattr(error, "sqlstate", None)
        if state == "25006" or "data-modifying" in str(error) or "INTO is not" in str(error):
            raise UsageError(_READ_ONLY) from None
        if is_environment_error(error):
            raise
        cause = str(error).partition("\n")[0]
        raise UsageError(f"the query failed: {cause}") from None


def _numbered(query: str, params: Mapping[str, Any] | Sequence[Any]) -> tuple[str, list[Any]]:
    """Turn `:name` or `?` into PostgreSQL's `$1`, so that one query serves both engines."""
    numbers: dict[Any, int] = {}  # By name, or by position.

    def replace(token: re.Match[str]) -> str:
        if token["comment"]:
            return " "
        if isinstance(params, Mapping) and token["name"] in params:
            return f"${numbers.setdefault(token['name'], len(numbers) + 1)}"
        if not isinstance(params, Mapping) and token["mark"] and len(numbers) < len(params):
            return f"${numbers.setdefault(len(numbers), len(numbers) + 1)}"
        return token[0]

    statement = _TOKENS.sub(replace, query)
    if not isinstance(params, Mapping) and len(numbers) < len(params):
        raise UsageError(f"the query has {len(numbers)} of ?, but {len(params)} values were given")
    return statement, [params[key] for key in numbers]


def _as_sqlite(value: Any) -> Any:
    """Return a boolean as 0 or 1, as SQLite does."""
    return int(value) if isinstance(value, bool) else value
