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
        for key in column.foreign_keys:
            if key.use_alter and key.constraint is not None:
                text += f" CONSTRAINT {key.constraint.name} REFERENCES {key.column.table.name} (id)"
                text += f" ON DELETE {key.ondelete}"
        return f"{text} /* {column.comment} */" if column.comment else text

    def visit_foreign_key_constraint(
        self, constraint: sa.ForeignKeyConstraint, **options: Any
    ) -> Any:
        """Leave a key that closes a cycle to its column, the only place where ALTER can put it."""
        if constraint.use_alter:
            return None
        return super().visit_foreign_key_constraint(constraint, **options)  # type: ignore[no-untyped-call]


def create_tables(connection: sa.Connection) -> None:
    cursor = connection.connection.cursor()  # Its `executescript` would commit.
    for statement in SCRIPT.read_text(encoding="utf-8").split(";\n"):
        cursor.execute(statement)
