"""The command that asserts facts about a graph."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import click

from etdb import UsageError, connect
from etdb.cli.program import show_gated
from etdb.cli.shared import (
    command,
    db_argument,
    method_option,
    name_argument,
    output_options,
    pairs_option,
    stage_option,
)
from etdb.output.destination import Output


@command(
    "etdb check models.etdb mv2 --min-delegated 90 --max-delegates 1",
    "etdb check models.etdb --stage lowered --has-not aten.convolution",
    "etdb check models.etdb --count executorch_call_delegate=1",
)
@db_argument
@name_argument
@stage_option
@method_option
@click.option("--has", metavar="OP", multiple=True, help="This operator must occur. Repeatable.")
@click.option(
    "--has-not", metavar="PREFIX", multiple=True, help="No operator may begin so. Repeatable."
)
@pairs_option("--count", "count", "OP must occur exactly N times. Repeatable.", metavar="OP=N")
@click.option(
    "--min-delegated", type=float, metavar="PCT", help="At least this share must be delegated."
)
@click.option("--max-delegates", type=int, metavar="N", help="At most this many delegate calls.")
@click.option("--max-size", metavar="BYTES", help="A limit on the .pte and .ptd, such as 2MB.")
@click.option("--max-memory", metavar="BYTES", help="A limit on each method's planned arenas.")
@output_options
def check(db: str, output: Output, count: dict[str, str], **options: Any) -> None:
    """Assert facts about a graph, for CI.

    Exits with status 1 if one does not hold. An operator may be spelt torch.ops.aten.select.int,
    aten.select.int or aten_select_int, and without its overload.
    """
    counts = {op: _how_often(op, number) for op, number in count.items()}
    with connect(db) as database:
        show_gated(lambda: database.check(count=counts, **options), output.show)


def _how_often(op: str, number: str) -> int:
    with suppress(ValueError):
        if int(number) >= 0:
            return int(number)
    raise UsageError(f"--count {op}={number}: N must be a whole number, 0 or more")
