"""Print a comparison: the cause first, and then the rows that need attention."""

from typing import Any

import pandas as pd

from etdb.notes import note
from etdb.output.destination import Output
from etdb.output.terminal import print_labelled, say, visible
from etdb.text.numbers import scientific

_MAX_ROWS = 20
#: The columns that a terminal gets, under headings that leave room for the names.
_HEADINGS = {
    "node": {
        "node": "node",
        "verdict": "verdict",
        "output_error": "error",
        "precision_index": "index",
        "overflow": "overflow",
        "own_error": "own",
    },
    "tensor": {
        "name": "name",
        "verdict": "verdict",
        "relative_l2_err": "error",
        "cosine": "cosine",
        "max_abs_err": "max_abs_err",
        "snr_db": "snr_db",
    },
    "unmatched": {"side": "side", "node": "node", "source": "source"},
}
_EXPENDABLE = ("snr_db", "max_abs_err", "own", "source")


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    """Print the summary and chosen rows. For a file, write every row and put the rest on stderr."""
    by, headline, lines = options["by"], frame.attrs["headline"], frame.attrs["lines"]
    if not output.is_printed_table:
        output.show(frame)
        print_labelled("note", "\n".join(map(visible, [headline, *lines])))
        return
    say(headline)
    for line in lines:
        say(f"  {line}")
    rows = frame if by == "unmatched" else _noteworthy(frame)
    if not rows.empty:
        say()
        output.show(_terminal_table(rows, frame, by), _EXPENDABLE)
    if len(rows) < len(frame):
        note(f"showing {len(rows):,} of {len(frame):,} rows; --format csv or -o FILE has all")


def _noteworthy(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows at which values diverge, and the first of the others that do not pass."""
    if "precision_index" in frame:
        has_passed = frame["verdict"].eq("agrees") | frame["precision_index"].notna()
        is_flagged = frame["verdict"].eq("differs") | frame["precision_index"].gt(0)
        is_flagged |= frame["overflow"].notna()
    else:
        has_passed, is_flagged = frame["verdict"].eq("agrees"), frame["verdict"].eq("differs")
    priorities = (
        frame["cause"],
        frame["verdict"].eq("differs") & frame["blame"].notna(),
        is_flagged,
        ~has_passed,
    )
    chosen = dict.fromkeys(row for mask in priorities for row in frame.index[mask][:_MAX_ROWS])
    return frame.loc[sorted(list(chosen)[:_MAX_ROWS])]


def _terminal_table(rows: pd.DataFrame, frame: pd.DataFrame, by: str) -> pd.DataFrame:
    if "cause" in rows:
        rows = rows.assign(verdict=rows["verdict"].mask(rows["cause"], "CAUSE"))
    keys = {"method": "method", "iteration": "step", "rank": "rank"}
    headings = {name: keys[name] for name in keys if frame[name].nunique() > 1} | _HEADINGS[by]
    table = rows[list(headings)].rename(columns=headings).dropna(axis="columns", how="all")
    # Errors span many powers of ten, so each gets its own few digits.
    for name in {"error", "own", "max_abs_err", "snr_db"} & set(table.columns):
        table[name] = table[name].map(scientific, na_action="ignore")
    return table
