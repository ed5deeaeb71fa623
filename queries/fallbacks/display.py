"""Print the fallbacks."""

import re
from typing import Any

import pandas as pd

from etdb.notes import note
from etdb.output.cells import rows_of
from etdb.output.destination import Output
from etdb.output.terminal import say, terminal_width, visible, write_out
from etdb.output.times import times_for_people
from etdb.output.wrapping import wrapped
from etdb.queries.fallbacks.causes import BOUNDARY
from etdb.text.numbers import counted, number
from etdb.text.words import first_few, joined
from etdb.timing.phases import method_label
from etdb.values.operator_kinds import BOOKKEEPING, CUSTOM, FUSED, ORDINARY, base_name

#: The columns to drop from a narrow terminal, in that order.
_EXPENDABLE = (
    *("input_dtypes", "input_shapes", "output_dtypes", "output_shapes"),
    *("time_note", "operator", "instances", "source"),
)
_EXPENDABLE_BY_CAUSE = ("time_note", "includes", "source", "instances")
_MOST_SPLITS = _MOST_FIXES = 3
_BOUND = "max_saving is an upper bound: a delegate also takes time to do the work"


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
    counts = minor.filter(["operators", "fallbacks"])
    count = len(minor) if counts.columns.empty else int(counts.to_numpy().sum())
    words = f"not shown: {counted(count, 'bookkeeping operator')} (asserts and arithmetic on sizes)"
    if share := minor.groupby("method")["typical_share_pct"].sum().max():
        words += f", with {number(share, 2)}% of {phase or 'the time'}"
    note(f"{words}; --format csv lists them")
    return frame[~is_minor]


def _show_table(output: Output, frame: pd.DataFrame) -> None:
    if output.is_for_people:
        frame = times_for_people(frame)
    is_by_cause, shown = "fix" in frame, frame
    if output.is_printed_table and not frame.empty:
        shown = _compact_causes(frame) if is_by_cause else _compact(frame)
    expendable = _EXPENDABLE_BY_CAUSE if is_by_cause else _EXPENDABLE
    has_one_method = frame["method"].nunique() == 1
    output.show(shown, ["method", *expendable] if has_one_method else [*expendable, "method"])
    if is_by_cause and output.is_printed_table:
        _print_fixes(frame)


def _compact(frame: pd.DataFrame) -> pd.DataFrame:
    """Let logged and inferred reasons share one column."""
    reasons = frame["reason"].fillna(frame["inferred_reason"])
    hidden = ["inferred_reason", "reason_basis", "root"]
    return _without_empty_columns(frame.assign(reason=reasons).drop(columns=hidden))


def _compact_causes(frame: pd.DataFrame) -> pd.DataFrame:
    """Put the figures before the reason, and leave the fixes and the long lists to the data."""
    if frame["max_saving_pct"].notna().any():
        note(_BOUND)
    if unmeasured := frame["saving_note"].count():
        note(
            f"the max_saving of {counted(unmeasured, 'cause')} leaves out the overhead of delegate "
            "calls that would merge: this run does not time the operators inside them"
        )
    figures = [name for name in frame if re.match("(p50|time)_(ms|cycles)|.*share_pct", str(name))]
    figures += [name for name in frame if re.fullmatch("max_saving_(ms|cycles)", str(name))]
    first = ["module", "op", "fallbacks", *figures, "reason", "splits"]
    shown = frame[first].join(frame.filter([*_EXPENDABLE_BY_CAUSE[::-1], "method", "kind"]))
    return _without_empty_columns(shown.assign(splits=shown["splits"].map(few_splits, "ignore")))


def few_splits(splits: str) -> str:
    """Shorten a long list of splits to the first and a count."""
    gaps = splits.split(", ")
    return splits if len(gaps) <= _MOST_SPLITS else joined(first_few(gaps, 1))


def _without_empty_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Leave out the columns that say nothing, and put the splits after the reason."""
    if (frame["kind"] == ORDINARY).all():
        frame = frame.drop(columns="kind")
    if frame["reason"].isna().all():
        return frame.dropna(axis="columns", how="all")
    splits = "[splits " + frame["splits"].dropna().astype(str) + "]"
    shown = frame.drop(columns="splits")
    both = frame["reason"].fillna("").astype(str).str.cat(splits, sep=" ", na_rep="").str.strip()
    shown["reason"] = both.mask(both == "")
    return shown.dropna(axis="columns", how="all")


def _print_fixes(frame: pd.DataFrame) -> None:
    """Print the first few causes' fixes, each once."""
    fixable = frame.dropna(subset="fix").drop_duplicates("fix")
    for row in rows_of(fixable.head(_MOST_FIXES)):
        subject = row["source_call"] or base_name(row["op"] or row["method"])
        if row["cause"] == BOUNDARY:
            subject = "inputs and outputs"
        say()
        for line in wrapped(f"{subject}: {row['fix']}", terminal_width(), "", "  "):
            say(line)
    if len(fixable) > _MOST_FIXES:
        note("--format csv has each cause's fix")
