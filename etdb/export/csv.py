"""A folder with a CSV file for each table and view."""

from pathlib import Path

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.export.tables import write_csv_files


def export(connection: sa.Connection, out: Path, name: str | None) -> list[Path]:
    if name:
        raise UsageError(
            f"a CSV export is of the whole database, and cannot be narrowed to {name!r}; "
            "leave the name out, or use --to xlsx"
        )
    return write_csv_files(connection, out)
