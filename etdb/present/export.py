"""The whole database as a folder of files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import sqlalchemy as sa

from etdb.options import EXPORT_TO, require_choice
from etdb.present.as_csv import BOM, csv_lines
from etdb.present.files import make_folder, write_text
from etdb.store import Store
from etdb.store.schema import metadata
from etdb.store.views import view_names

#: Whole programs and weights, which no spreadsheet cell could hold.
_LEFT_OUT = {("blob", "content")}
_ROWS_AT_A_TIME = 10_000


def export(store: Store, out: str | os.PathLike[str], to: str) -> list[Path]:
    """Write a CSV file for each table and view, all from one state of the database."""
    require_choice("to", to, EXPORT_TO)
    folder = Path(out)
    paths = []
    with store.reading() as connection:
        make_folder(folder)
        for name, query in _queries():
            path = folder / f"{name}.csv"
            with connection.execute(query.execution_options(yield_per=_ROWS_AT_A_TIME)) as rows:
                write_text(path, chain([BOM], csv_lines(list(rows.keys()), rows)))
            paths.append(path)
    return paths


def _queries() -> Iterator[tuple[str, sa.Executable]]:
    for table in metadata.sorted_tables:
        names = [column.name for column in table.c if (table.name, column.name) not in _LEFT_OUT]
        # Untyped columns give the values as stored, which is how `etdb sql` shows them.
        columns: list[sa.ColumnClause[object]] = [sa.column(name) for name in names]
        yield table.name, sa.select(*columns).select_from(table).order_by(*table.primary_key)
    for view in view_names():
        yield view, sa.select(sa.text("*")).select_from(sa.table(view))
