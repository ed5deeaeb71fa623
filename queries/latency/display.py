"""Print the latency table."""

from typing import Any

import pandas as pd

from etdb.notes import note
from etdb.output.destination import Output, expendable_columns
from etdb.output.times import times_for_people
from etdb.values.precisions import is_mixed

#: The columns to drop from a narrow terminal, in that order. The median and its share stay.
_EXPENDABLE = (
    *("min_", "p10_", "max_", "coldstart_", "p90_", "own_p10_", "own_p90_"),
    *("backend", "source", "precision", "module"),
)
#: The columns of a printed table by module, in order. The spread is from p10 to p90.
_BY_MODULE = (
    *("module", "method", "count", "own_p50_", "own_time_", "typical_share_pct", "share_pct"),
    *("total_", "precision", "own_p10_", "own_p90_"),
)
#: A method's medians are said not to add up if they miss its own by more than this percentage.
_SLACK_PCT = 10


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    by = options["by"]
    if output.is_for_people:
        if by not in ("iteration", "event"):
            _note_uneven_shares(frame)
        frame = times_for_people(frame)
        if by != "precision" and "precision" in frame and not is_mixed(frame["precision"]):
            frame = frame.drop(columns="precision")
    if output.format == "table":
        frame = _for_reading(frame, by)
    if output.is_printed_table and by == "module":
        frame = frame[[name for start in _BY_MODULE for name in frame.filter(regex=f"^{start}")]]
    output.show(frame, expendable_columns(frame, by, _EXPENDABLE))


def _note_uneven_shares(frame: pd.DataFrame) -> None:
    sums = frame.groupby("method")["typical_share_pct"].sum(min_count=1).dropna()
    for method, total in sums[(sums - 100).abs() > _SLACK_PCT].items():
        note(
            f"the shares of {method} add up to {total:.0f}%, not 100%: "
            "each is a median, and medians need not add up"
        )


def _for_reading(frame: pd.DataFrame, by: str) -> pd.DataFrame:
    """Drop what only programs need: empty columns, repeated values, and names that are JSON."""
    frame = frame.dropna(axis="columns", how="all") if len(frame) else frame
    if by == "iteration":
        frame = frame.filter(regex="^(iteration|method|p50_.*|outlier)$")
        return frame.rename(columns=lambda name: name.replace("p50_", "time_"))
    if by == "event" and "kernel" in frame:
        is_json = frame["name"].str.startswith("{") & frame["kernel"].notna()
        return frame.assign(name=frame["name"].mask(is_json, frame["kernel"])).drop(
            columns="kernel"
        )
    return frame
