"""Print the latency table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from etdb.notes import note
from etdb.output.cells import rows_of
from etdb.output.destination import Output, expendable_columns
from etdb.output.terminal import visible, write_out
from etdb.output.times import times_for_people
from etdb.output.wide_table import phase_beside_method
from etdb.store.rows import grouped
from etdb.text.numbers import counted
from etdb.text.words import joined
from etdb.timing.phases import method_label
from etdb.values.precisions import is_mixed

#: The columns to drop from a narrow terminal, in that order. The median and its share stay.
_EXPENDABLE = (
    *("min_", "p10_", "max_", "coldstart_", "p90_", "own_p10_", "own_p90_"),
    *("backend", "source", "precision", "module"),
)
#: The columns of a printed table by module, in order. The spread is from p10 to p90.
_BY_MODULE = (
    *("module", "instances", "method", "count", "own_p50_", "own_time_", "typical_share_pct"),
    *("share_pct", "total_", "precision", "own_p10_", "own_p90_"),
)
#: A method's medians are said not to add up if they miss its own by more than this percentage.
_SLACK_PCT = 10


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    by = options["by"]
    if output.is_for_people and by not in ("iteration", "event"):
        _note_uneven_shares(frame)
    if not output.is_printed_table or "phase" not in frame or by in ("method", "iteration"):
        _show_table(output, frame, by)
        return
    for number, (phase, rows) in enumerate(frame.groupby("phase", sort=False, dropna=False)):
        title, said = "In no phase" if pd.isna(phase) else str(phase).capitalize(), ["phase"]
        if by != "event":
            rows.attrs["iterations"] = counts = dict(
                zip(rows["method"], rows["count"], strict=True)
            )
            calls = joined([f"{counted(n, 'call')} of {name}" for name, n in counts.items()])
            title += f" ({calls})" + ", per call" * (max(counts.values()) > 1)
            said += ["count", "method"] if len(counts) == 1 else ["count"]
        write_out("\n" * bool(number) + visible(title) + "\n")
        _show_table(output, rows, by, said)


def _show_table(output: Output, frame: pd.DataFrame, by: str, said: Sequence[str] = ()) -> None:
    """Show one table, without the columns whose values its title has `said`."""
    if output.is_for_people:
        frame = times_for_people(frame)
        if by != "precision" and "precision" in frame and not is_mixed(frame["precision"]):
            frame = frame.drop(columns="precision")
    frame = frame.drop(columns=list(said))
    if output.format == "table":
        frame = _for_reading(frame, by)
    if output.is_printed_table and by == "module":
        frame = frame[[name for start in _BY_MODULE for name in frame.filter(regex=f"^{start}")]]
    output.show(frame, expendable_columns(frame, by, _EXPENDABLE))


def _note_uneven_shares(frame: pd.DataFrame) -> None:
    shares = grouped(
        (method_label(row["method"], row.get("phase")), row["typical_share_pct"])
        for row in rows_of(frame)
        if row["typical_share_pct"] is not None
    )
    for subject, own in sorted(shares.items()):
        if abs(sum(own) - 100) > _SLACK_PCT:
            note(
                f"the shares of {subject} add up to {sum(own):.0f}%, not 100%: "
                "each is a median, and medians need not add up"
            )


def _for_reading(frame: pd.DataFrame, by: str) -> pd.DataFrame:
    """Drop what only programs need: empty columns, repeated values, and names that are JSON."""
    frame = frame.dropna(axis="columns", how="all") if len(frame) else frame
    frame = phase_beside_method(frame)
    if by == "iteration":
        kept = "iteration|method|p50_.*|outlier|tokens|position|phase"
        kept += "|is_warmup" if "is_warmup" in frame and frame["is_warmup"].any() else ""
        frame = frame.filter(regex=f"^({kept})$")
        return frame.rename(columns=lambda name: name.replace("p50_", "time_"))
    if by == "event" and "kernel" in frame:
        is_json = frame["name"].str.startswith("{") & frame["kernel"].notna()
        return frame.assign(name=frame["name"].mask(is_json, frame["kernel"])).drop(
            columns="kernel"
        )
    return frame
