"""Create and read the views. Each is a SELECT in the file `queries/SUBJECT/NAME.sql`."""

import re
from functools import cache
from pathlib import Path

import sqlalchemy as sa

FOLDER = Path(__file__).parents[1] / "queries"

# A column's last line ends in its name, perhaps a comma, and its comment.
_COLUMN = r"(\w+),? +-- (.+)"
_FLAG_PREFIXES = ("is_", "has_", "at_")


def view_names() -> list[str]:
    return sorted(_files())


def view_text(name: str) -> str:
    return _files()[name].read_text(encoding="utf-8")


def view_columns(name: str) -> list[tuple[str, str]]:
    """Return each column's name and comment."""
    return re.findall(_COLUMN, view_text(name))


@cache
def view(name: str) -> sa.TableClause:
    """Return a view to select from. Columns named `is_*`, `has_*` and `at_*` are booleans."""
    columns = [
        sa.column(column, sa.Boolean) if column.startswith(_FLAG_PREFIXES) else sa.column(column)
        for column, _ in view_columns(name)
    ]
    return sa.table(name, *columns)


def create_views(connection: sa.Connection) -> None:
    """Create each view after those that it reads. On PostgreSQL, replace any that exists."""
    pending = {name: view_text(name) for name in view_names()}
    verb = "CREATE" if connection.dialect.name == "sqlite" else "CREATE OR REPLACE"

    def create(name: str) -> None:
        if text := pending.pop(name, None):
            for source in re.findall(r"(?:FROM|JOIN)\s+(\w+)", text):
                create(source)
            connection.exec_driver_sql(f"{verb} VIEW {name} AS\n{text}")

    for name in list(pending):
        create(name)


def drop_views(connection: sa.Connection) -> None:
    """Drop views before an upgrade, as SQLite cannot rebuild a table that a view reads.

    PostgreSQL keeps them, and so keeps their grants and the users' own views that read them.
    """
    for name in view_names() if connection.dialect.name == "sqlite" else ():
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")


@cache
def _files() -> dict[str, Path]:
    return {file.stem: file for file in FOLDER.glob("*/*.sql")}
