"""Write the script that creates the tables on SQLite: python scripts/schema_script.py"""

import sqlalchemy as sa
from sqlalchemy.schema import CreateIndex, CreateTable

from etdb.store.schema import with_indexes
from etdb.store.sqlite.tables import SCRIPT, CommentingCompiler


def script() -> str:
    dialect = sa.create_engine("sqlite://").dialect
    dialect.ddl_compiler = CommentingCompiler
    text = "-- Written by `make schema` from etdb/store/schema. Do not edit.\n"
    for table in with_indexes().sorted_tables:
        indexes = map(CreateIndex, sorted(table.indexes, key=lambda index: str(index.name)))
        for statement in (CreateTable(table), *indexes):
            lines = str(statement.compile(dialect=dialect)).strip().splitlines()
            text += "\n".join(line.rstrip() for line in lines) + ";\n"
    return text


if __name__ == "__main__":
    SCRIPT.write_text(script(), encoding="utf-8")
