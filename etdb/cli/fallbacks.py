"""The command that ranks what stayed on the CPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from etdb import connect
from etdb.cli.shared import (
    command,
    db_argument,
    method_option,
    name_argument,
    output_options,
    warmup_option,
)
from etdb.output.destination import Output

if TYPE_CHECKING:
    import pandas as pd

#: What a narrow terminal can do without, the least missed first.
_EXTRAS = (
    "input_dtypes",
    "input_shapes",
    "output_dtypes",
    "output_shapes",
    "time_note",
    "operator",
    "source",
    "share_pct",
)


@command("etdb fallbacks models.etdb", "etdb fallbacks models.etdb mv2@pixel --warmup 1 -o cpu.csv")
@db_argument
@name_argument
@method_option
@warmup_option(default=0)
@output_options
def fallbacks(db: str, output: Output, **options: Any) -> None:
    """Rank what stayed on the CPU by cost, and say why it did.

    Reasons come from the partitioner's log, if that was loaded. "splits 0->1" marks a fallback
    through which data flows from delegate 0 to delegate 1 of the same backend.
    """
    with connect(db) as database:
        frame = database.fallbacks(**options)
    if output.path is None and output.format == "table" and not frame.empty:
        frame = _compact(frame)
    extras = list(_EXTRAS)
    extras.insert(0 if frame["method"].nunique() == 1 else len(extras), "method")
    output.show(frame, [name for name in extras if name in frame])


def _compact(frame: pd.DataFrame) -> pd.DataFrame:
    """Leave out the empty columns, and let the reason and the splits share one."""
    splits = "[splits " + frame["splits"].dropna().astype(str) + "]"
    shown = frame.drop(columns="splits")
    reasons = frame["reason"].fillna("-").astype(str)
    shown["reason"] = reasons.str.cat(splits, sep=" ", na_rep="").str.rstrip()
    return shown.dropna(axis="columns", how="all")
