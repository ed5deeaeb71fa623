"""Print the roofline in words, and then a table for each phase."""

from typing import Any

import pandas as pd

from etdb.notes import note
from etdb.output.cells import Cells, rows_of
from etdb.output.destination import Output, expendable_columns
from etdb.output.headlined import say_sentence, show_as_data
from etdb.output.terminal import say
from etdb.queries.roofline.headline import scaled
from etdb.store.rows import grouped
from etdb.store.schema.work import ONE_PASS, UPPER_BOUND
from etdb.text.numbers import counted, number
from etdb.values.precisions import is_mixed

#: The cells' marks and the notes stand for these.
_ONLY_AS_DATA = ["basis", "unknown_operators", "has_estimates", "note", "phase", "other_flops"]
_EXPENDABLE = ("flops_per_byte", "typical_share_pct", "module", "instances", "bytes", "precision")
_MARKS = {UPPER_BOUND: "<=", ONE_PASS: "~"}


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if not output.is_printed_table:
        show_as_data(output, frame)
        return
    say_sentence(frame.attrs["headline"])
    for text in frame.attrs["lines"]:
        say_sentence(text, "  ")
    is_idle = (frame["bytes"].fillna(1) == 0) & frame.filter(like="p50_").isna().all(axis="columns")
    shown = frame[~is_idle]
    phases = shown["phase"].fillna("in no phase") if "phase" in shown else [""] * len(shown)
    for phase, rows in shown.groupby(pd.Series(phases, shown.index), sort=False):
        say()
        if phase:
            say(f"{str(phase).capitalize()}, per call")
        table = _for_reading(rows)
        output.show(table, expendable_columns(table, options["by"], _EXPENDABLE))
    if is_idle.any():
        note(f"left out {counted(int(is_idle.sum()), 'row')} of views and of fused operators")
    timed = (row for row in rows_of(shown) if row["note"] and not row["unknown_operators"])
    for why, own in grouped((row["note"], row) for row in timed).items():
        note(f"no rate in {counted(len(own), 'row')}: {why}")


def _for_reading(rows: pd.DataFrame) -> pd.DataFrame:
    cells = rows_of(rows)
    table = rows.drop(columns=_ONLY_AS_DATA, errors="ignore").dropna(axis="columns", how="all")
    table = table.assign(
        **{name: [_amount(row, name) for row in cells] for name in ("flops", "bytes")}
    )
    for name in table.filter(regex="_per_").columns:
        table[name] = [row[name] and number(row[name], 3) for row in cells]
    for name in table.filter(regex="^(p50|typical)_").columns:  # A timer that read 0 gave no time.
        table[name] = table[name].mask(table[name] == 0)
    repeated = ["method"] * (rows["method"].nunique() == 1)
    repeated += ["precision"] * (not is_mixed(rows["precision"]))
    return table.drop(columns=repeated, errors="ignore")


def _amount(row: Cells, figure: str) -> str:
    """Shorten a count, and mark one that is a bound or is incomplete: `<=3.63G`."""
    if row[figure] is None:
        return "unknown"
    mark = ">=" if row["unknown_operators"] else _MARKS.get(row["basis"], "")
    return mark * bool(row[figure]) + scaled(row[figure], "").replace(" ", "")
