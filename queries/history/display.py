"""Print a history's main rows, and then its changes."""

from typing import Any

import pandas as pd

from etdb.notes import note
from etdb.output.destination import Output
from etdb.output.terminal import visible, write_out
from etdb.text.numbers import percent_change

MAX_ROWS = 40
_LATEST = 5
#: The columns to drop from a narrow terminal, in that order.
_EXPENDABLE = [
    *("count", "p10_cycles", "p90_cycles", "p10_ms", "p90_ms", "delegates", "memory_bytes"),
    *("tags", "size_bytes", "delegated_pct", "loaded_at", "workload"),
]


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    """Print the history. Only a printed table is abridged; otherwise the summary goes to stderr."""
    lines = [frame.attrs["headline"], *frame.attrs["lines"]]
    if not output.is_printed_table:
        output.show(frame)
        for line in lines:
            note(line)
        return
    rows = _abridged(frame.reset_index(drop=True))
    table = _for_reading(rows)
    if len(rows) < len(frame):
        table.insert(0, "row", rows.index + 1)
    # A run's name can stand for its row, and a method that all rows share says little.
    shared = ("method", "model") if "run" in table else ("method",)
    constant = [name for name in shared if table[name].nunique() <= 1]
    output.show(table, [*constant, *_EXPENDABLE])
    if len(rows) < len(frame):
        note(
            f"showing {len(rows):,} of {len(frame):,} rows, at the changes and the ends; "
            "--format csv has all"
        )
    # The summary comes last, where a long table cannot scroll it away.
    write_out("\n" + "\n  ".join(map(visible, lines)) + "\n")


def _abridged(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep every change in latency and, while there is room, the ends and the latest changes."""
    if len(frame) <= MAX_ROWS:
        return frame
    keys = [name for name in ("series", "method", "time_of", "phase") if name in frame]
    series = frame.groupby(keys, dropna=False)
    is_step = frame["change_pct"].notna() | frame["unconfirmed_pct"].notna()
    is_before_step = series[["change_pct", "unconfirmed_pct"]].shift(-1).notna().any(axis=1)
    from_end = series.cumcount(ascending=False)
    kept = set(frame.index[is_step])
    latest_first = frame["loaded_at"].sort_values(ascending=False).index
    priorities = (from_end == 0, is_before_step, series.cumcount() == 0, frame["change"].notna())
    for priority in (*priorities, from_end < _LATEST):
        wanted = [row for row in latest_first[priority[latest_first]] if row not in kept]
        kept.update(wanted[: max(MAX_ROWS - len(kept), 0)])
    return frame.loc[sorted(kept)]


def _for_reading(rows: pd.DataFrame) -> pd.DataFrame:
    """Replace the numeric change columns with words, and drop the empty columns."""
    words = []
    for change, pct in zip(
        rows["change"].fillna(""), rows["unconfirmed_pct"].fillna(0), strict=True
    ):
        words.append(", ".join(filter(None, [pct and f"latency {percent_change(pct)}?", change])))
    table = rows.loc[:, :"memory_bytes"]
    unneeded = [name for name in table if table[name].isna().all() and name != "method"]
    if not table["estimated"].any():
        unneeded.append("estimated")
    table = table.drop(columns=unneeded)
    if "phase" in rows:
        # What was timed goes before its time. A constant workload, or a call, says nothing.
        timed = {"phase": rows["phase"], "time_of": rows["time_of"], "workload": rows["workload"]}
        if not rows["time_of"].eq("token").any():
            del timed["time_of"]
        if rows.groupby("phase", dropna=False)["workload"].nunique().max() < 2:
            del timed["workload"]
        for place, (name, column) in enumerate(timed.items(), list(table).index("method") + 1):
            table.insert(place, name, column)
    if rows["logged"].any():
        table = table.assign(logged=rows["logged"])
    return table.assign(change=words) if any(words) else table
