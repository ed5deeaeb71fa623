"""Create the tables on SQLite from a script, since compiling them would slow every first load."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite.base import SQLiteDDLCompiler

#: `make schema` writes it from the schema, and a test checks it against the migrations.
SCRIPT = Path(__file__).with_suffix(".sql")


class CommentingCompiler(SQLiteDDLCompiler):
    """Writes column comments as SQL comments, which SQLite keeps and `.schema` shows."""

    def get_column_specification(self, column: sa.Column[Any], **options: Any) -> str:
        text: str = super().get_column_specification(column, **options)  # type: ignore[no-untyped-call]
        return f"{text} /* {column.comment} */" if column.comment else text


def create_tables(connection: sa.Connection) -> None:
    cursor = connection.connection.cursor()  # Its `executescript` would commit.
    for statement in SCRIPT.read_text(encoding="utf-8").split(";\n"):
        cursor.execute(statement)
