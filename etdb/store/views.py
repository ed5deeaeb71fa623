"""Creates the views, each of which is a SELECT in a file of its name under `queries`."""

from __future__ import annotations

from pathlib import Path

import sqlalchemy as sa

FOLDER = Path(__file__).parents[1] / "queries"


def view_names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*/*.sql"))


def view_text(name: str) -> str:
    return next(FOLDER.glob(f"*/{name}.sql")).read_text(encoding="utf-8")


def create_views(connection: sa.Connection) -> None:
    """Views read only tables, never each other, so their order does not matter."""
    for name in view_names():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS\n{view_text(name)}")


def drop_views(connection: sa.Connection) -> None:
    for name in view_names():
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
