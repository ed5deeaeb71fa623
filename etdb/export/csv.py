"""Export a folder with a CSV file for each table and view."""

from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.output.folders import replacing_in
from etdb.output.formats import BOM, csv_lines
from etdb.store.schema import metadata
from etdb.store.views import view_names
from etdb.text.arguments import option

#: Whole programs and weights, which no spreadsheet cell could hold.
_LEFT_OUT = {("blob", "content"), ("piece", "content")}
_ROWS_AT_A_TIME = 10_000


def export(connection: sa.Connection, folder: Path, name: str | None) -> list[Path]:
    if name:
        raise UsageError(
            f"a CSV export is of the whole database, and cannot be narrowed to {name!r}; "
            f"leave the name out, or use {option('to', 'xlsx')}"
        )
    queries = {f"{name}.csv": query for name, query in _table_queries()}
    with replacing_in(folder) as draft_of:
        for file_name, query in queries.items():
            with (
                draft_of(file_name).open(
                    "w", encoding="utf-8", errors="backslashreplace", newline=""
                ) as file,
                connection.execute(query.execution_options(yield_per=_ROWS_AT_A_TIME)) as rows,
            ):
                file.write(BOM)
                file.writelines(csv_lines(list(rows.keys()), rows))
    return [folder / name for name in queries]


def _table_queries() -> Iterator[tuple[str, sa.Executable]]:
    """Yield each table's and view's name, and the query that reads it."""
    for table in metadata.sorted_tables:
        names = [column.name for column in table.c if (table.name, column.name) not in _LEFT_OUT]
        # Untyped columns give the values as stored, which is how `etdb sql` shows them.
        columns: list[sa.ColumnClause[object]] = [sa.column(name) for name in names]
        yield table.name, sa.select(*columns).select_from(table).order_by(*table.primary_key)
    for view in view_names():
        yield view, sa.select(sa.text("*")).select_from(sa.table(view))
