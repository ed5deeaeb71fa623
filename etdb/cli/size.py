"""The command that accounts for a program's bytes."""

from __future__ import annotations

from typing import Any

from etdb import connect
from etdb.cli.shared import by_option, command, db_argument, name_argument, output_options
from etdb.options import SIZE_BY
from etdb.output.destination import Output


@command("etdb size models.etdb", "etdb size models.etdb mv2 --by module -o modules.csv")
@db_argument
@name_argument
@by_option(SIZE_BY)
@output_options
def size(db: str, output: Output, **options: Any) -> None:
    """Show where the bytes of the .pte and .ptd files go.

    The rows add up to the files, and shared data counts once. By kernel, the rows are instead the
    kernels that a selective build must include.
    """
    with connect(db) as database:
        frame = database.size(**options)
    if "shared_by" in frame and output.format == "table" and frame["shared_by"].isna().all():
        frame = frame.drop(columns="shared_by")
    output.show(frame, [name for name in ("shared_by", "shape", "file") if name in frame])
