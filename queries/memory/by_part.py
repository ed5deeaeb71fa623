"""Tabulate and print all the RAM that a program needs."""

from collections.abc import Iterator

import pandas as pd

from etdb.notes import note, warn
from etdb.output.destination import Output
from etdb.output.terminal import say
from etdb.queries.memory.ram import Ram
from etdb.values.frames import frame

_COLUMNS = {"part": str, "bytes": int, "share_pct": float, "basis": str, "reason": str}


def by_part(ram: Ram, subject: str) -> pd.DataFrame:
    """Return a row for each part. `subject` names the model, or its method, for the headline."""
    warnings = list(caveats(ram))
    for message in warnings:
        warn(message)
    if ram.measured and ram.measured.caveat:
        note(ram.measured.caveat)
    rows = (
        (part, size, None if size is None else 100 * size / ram.total, basis, reason)
        for part, size, basis, reason, *_ in ram.rows
    )
    table = frame(rows, _COLUMNS)
    table.attrs["headline"] = f"Peak RAM of {subject}: {ram.describe()}."
    table.attrs["warnings"] = warnings
    table.attrs["measured_bytes"] = ram.measured and ram.measured.bytes
    return table


def caveats(ram: Ram) -> Iterator[str]:
    """Yield what every answer that quotes the total must say."""
    for part in ram.unknown:
        yield f"the RAM leaves out {part.part}: {part.reason}"


def show_parts(output: Output, table: pd.DataFrame) -> None:
    """Print the total first. A terminal gets the reasons below the table, as they are long."""
    if not output.is_printed_table:
        note(table.attrs["headline"])
        output.show(table)
        return
    say(table.attrs["headline"])
    say()
    output.show(table.drop(columns="reason"))
    say()
    for part, reason in zip(table["part"], table["reason"], strict=True):
        say(f"{part}: {reason}")
