"""Print what to pick, then the table, then why any figure is missing."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from etdb.output.cells import Cells, rows_of
from etdb.output.destination import Output
from etdb.output.headlined import say_sentence, show_as_data
from etdb.output.readable import MISSING
from etdb.output.terminal import say
from etdb.queries.compare.standings import UNBEATEN
from etdb.text.numbers import scientific
from etdb.timing.phases import DECODE, PREFILL

_TITLES = {DECODE: "decode, per step", PREFILL: "prefill, per prompt"}
_FIGURES = ["bytes", "ram_bytes", "delegated_pct", "relative_error", "standing"]


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if not output.is_printed_table:
        show_as_data(output, frame)
        return
    say_sentence(frame.attrs["headline"])
    if options["by"] == "module":
        _show_layers(output, frame)
        return
    say()
    output.show(_for_reading(frame), ["delegated_pct"])
    if lines := frame.attrs["lines"]:
        say()
    for text in lines:
        say_sentence(text)


def _for_reading(frame: pd.DataFrame) -> pd.DataFrame:
    rows = rows_of(frame)
    times = [name for name in ("p50_ms", "p50_cycles", "prefill_ms") if name in frame]
    times = [name for name in times if frame[name].notna().any()] or ["p50_ms"]
    return frame[["name", *times, *_FIGURES]].assign(
        ram_bytes=_right_aligned("ram_bytes", map(_ram, rows)),
        relative_error=_right_aligned("relative_error", map(_error, rows)),
        standing=list(map(_standing, rows)),
    )


def _right_aligned(header: str, cells: Iterable[str]) -> list[str]:
    """Align numbers that are already text."""
    texts = list(cells)
    return [text.rjust(max(map(len, [header, *texts]))) for text in texts]


def _ram(row: Cells) -> str:
    if row["ram_bytes"] is None:
        return MISSING
    return f"{'>=' * row['is_ram_lower_bound']}{row['ram_bytes']}"


def _error(row: Cells) -> str:
    return MISSING if row["relative_error"] is None else scientific(row["relative_error"], 2)


def _standing(row: Cells) -> str:
    if row["beaten_by"]:
        return f"beaten by {row['beaten_by']}"
    return f"* {UNBEATEN}" if row["standing"] == UNBEATEN else str(row["standing"])


def _show_layers(output: Output, frame: pd.DataFrame) -> None:
    """Print a table for each method and phase, with its total."""
    keys = [name for name in ("method", "phase") if name in frame]
    parts = frame.groupby(keys, sort=False, dropna=False)
    for key, rows in parts:
        say()
        if len(parts) > 1 or "phase" in frame:
            say(", ".join(_TITLES.get(str(each), str(each)) for each in key if pd.notna(each)))
        table = rows.drop(columns=keys).dropna(axis="columns", how="all")
        times = table.select_dtypes(float).columns
        total = pd.DataFrame([{"module": "(total)", **table[times].sum()}])
        table = pd.concat([table.astype(object), total], ignore_index=True)
        output.show(table, ["instances"])
