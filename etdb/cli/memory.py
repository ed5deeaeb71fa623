"""The command that shows a program's memory plan."""

from __future__ import annotations

from typing import Any

from etdb import connect
from etdb.cli.shared import (
    by_option,
    command,
    db_argument,
    method_option,
    name_argument,
    output_options,
)
from etdb.options import MEMORY_BY
from etdb.output.destination import Output

_TENSOR_EXTRAS = ("tensor", "kind", "dtype", "arena", "name", "shape")


@command("etdb memory models.etdb", "etdb memory models.etdb mv2 --by tensor -o tensors.csv")
@db_argument
@name_argument
@by_option(MEMORY_BY)
@method_option
@output_options
def memory(db: str, output: Output, **options: Any) -> None:
    """Show the planned working memory, and what makes its peak.

    By arena, gap_bytes is what the arena has beyond its peak. By module, a row is what the module
    holds at the peak.
    """
    with connect(db) as database:
        frame = database.memory(**options)
    is_detail = options["by"] != "arena" and frame["method"].nunique() == 1
    extras = _TENSOR_EXTRAS if options["by"] == "tensor" else ()
    output.show(frame, [*["method"] * is_detail, *extras])
