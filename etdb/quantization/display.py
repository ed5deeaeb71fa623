"""Print the verdict, and then the most harmful rows."""

from typing import Any

import pandas as pd

from etdb.notes import note
from etdb.output.destination import Output, expendable_columns
from etdb.output.terminal import print_labelled, say, visible
from etdb.quantization.advice.display import show_advice
from etdb.queries.quantization.listing import EXPENDABLE
from etdb.text.numbers import scientific

_MAX_ROWS = 15
_RANKED = (
    *("module", "kind", "dtype", "scale", "harm_pct", "sqnr_db", "clipped_pct"),
    *("worst_channel", "worst_channel_sqnr_db", "source", "instances", "worst_instance"),
)
_HEADINGS = {"worst_channel_sqnr_db": "its_sqnr_db", "top1_agreement_pct": "top1_pct"}
_EXPENDABLE = (
    "shape",
    "source",
    "its_sqnr_db",
    "worst_channel",
    "dtype",
    "scale",
    "worst_instance",
)


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    """Print the verdict and the first rows. For a file, write every row, and the rest to stderr."""
    if options["target"] is not None:
        show_advice(output, frame)
        return
    by, headline, lines = options["by"], frame.attrs["headline"], frame.attrs.get("lines", [])
    if not output.is_printed_table:
        output.show(frame)
        print_labelled("note", "\n".join(map(visible, [headline, *lines])))
        return
    for line in (headline, *(f"  {line}" for line in lines), ""):
        say(line)
    is_ranked = "relative_error" in frame.attrs and by != "output"
    table = frame.head(_MAX_ROWS) if is_ranked else frame
    if is_ranked and by == "quantizer":
        table = table[[name for name in _RANKED if name in table]]
    if "role" in frame:
        table = table.assign(kind=_kinds(frame))
    table = _readable(table)
    expendable = _EXPENDABLE if "relative_error" in frame.attrs else EXPENDABLE
    output.show(table, expendable_columns(table, by, expendable))
    if len(table) < len(frame):
        note(f"showing {len(table):,} of {len(frame):,} rows; --format csv or -o FILE has all")


def _kinds(frame: pd.DataFrame) -> "pd.Series[str]":
    """Call a cache's tensors by their buffers' names, such as `k_cache`, and not activations."""
    buffers = frame["name"].str.rpartition(".")[2]
    return frame["kind"].mask(frame["role"].eq("cache"), buffers)


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    table = table.drop(columns=["inputs", "role"], errors="ignore").dropna(
        axis="columns", how="all"
    )
    for name in table.columns:
        if name in ("scale", "range_min", "range_max", "relative_error", "kl_divergence"):
            table[name] = table[name].map(scientific, na_action="ignore")
        elif name.endswith(("_db", "_ratio")):
            table[name] = table[name].round(1)
    return table.rename(columns=_HEADINGS)
