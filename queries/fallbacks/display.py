"""Print the fallbacks."""

from typing import Any

import pandas as pd

from etdb.notes import note
from etdb.output.destination import Output
from etdb.output.terminal import visible, write_out
from etdb.output.times import times_for_people
from etdb.text.numbers import counted, number
from etdb.text.words import joined
from etdb.timing.phases import method_label
from etdb.values.operator_kinds import BOOKKEEPING, CUSTOM, FUSED, ORDINARY

#: The columns to drop from a narrow terminal, in that order.
_EXPENDABLE = (
    *("input_dtypes", "input_shapes", "output_dtypes", "output_shapes"),
    *("time_note", "operator", "instances", "source"),
)


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if not output.is_printed_table or frame.empty:
        _show_table(output, frame)
        return
    frame = _without_optimised(frame)
    if "phase" not in frame:
        _show_table(output, _without_bookkeeping(frame))
    else:
        for index, (phase, rows) in enumerate(frame.groupby("phase", sort=False, dropna=False)):
            title = "In no phase" if pd.isna(phase) else str(phase).capitalize()
            write_out("\n" * bool(index) + visible(title) + "\n")
            name = None if pd.isna(phase) else str(phase)
            counts = frame.attrs["iterations"]
            labels = (method_label(method, name) for method in rows["method"].unique())
            rows.attrs["iterations"] = {label: counts[label] for label in labels if label in counts}
            _show_table(output, _without_bookkeeping(rows, name).drop(columns="phase"))


def _without_optimised(frame: pd.DataFrame) -> pd.DataFrame:
    """Leave out what a kernel library runs: it is the intended path, as a delegate is."""
    libraries = frame.attrs["kernel_libraries"]
    is_optimised = frame["method"].isin(libraries) & frame["kind"].isin([CUSTOM, FUSED])
    if is_optimised.any():
        titles = joined(sorted(set(libraries.values())))
        note(f"not shown: what runs in {titles}'s optimised kernels; --format csv lists it")
    return frame[~is_optimised]


def _without_bookkeeping(frame: pd.DataFrame, phase: str | None = None) -> pd.DataFrame:
    """Leave out asserts and arithmetic on sizes, and say how many there are and what they take."""
    is_minor = frame["kind"] == BOOKKEEPING
    if not is_minor.any():
        return frame
    minor = frame[is_minor]
    count = int(minor["operators"].sum()) if "operators" in minor else len(minor)
    words = f"not shown: {counted(count, 'bookkeeping operator')} (asserts and arithmetic on sizes)"
    if share := minor.groupby("method")["typical_share_pct"].sum().max():
        words += f", with {number(share, 2)}% of {phase or 'the time'}"
    note(f"{words}; --format csv lists them")
    return frame[~is_minor]


def _show_table(output: Output, frame: pd.DataFrame) -> None:
    if output.is_for_people:
        frame = times_for_people(frame)
    if output.is_printed_table and not frame.empty:
        frame = _compact(frame)
    has_one_method = frame["method"].nunique() == 1
    output.show(frame, ["method", *_EXPENDABLE] if has_one_method else [*_EXPENDABLE, "method"])


def _compact(frame: pd.DataFrame) -> pd.DataFrame:
    """Leave out the empty columns, and let logged and inferred reasons and splits share one."""
    reasons = frame["reason"].fillna(frame["inferred_reason"])
    frame = frame.assign(reason=reasons).drop(columns=["inferred_reason", "reason_basis"])
    if (frame["kind"] == ORDINARY).all():
        frame = frame.drop(columns="kind")
    if frame["reason"].isna().all():
        return frame.dropna(axis="columns", how="all")
    splits = "[splits " + frame["splits"].dropna().astype(str) + "]"
    shown = frame.drop(columns="splits")
    both = frame["reason"].fillna("").astype(str).str.cat(splits, sep=" ", na_rep="").str.strip()
    shown["reason"] = both.mask(both == "")
    return shown.dropna(axis="columns", how="all")
