"""Print a comparison of size or RAM: its headline, its changes and its table."""

import pandas as pd

from etdb.notes import note
from etdb.output.as_table import as_table
from etdb.output.destination import Output
from etdb.output.files import write_text
from etdb.output.formats import as_markdown
from etdb.output.terminal import print_labelled, visible, write_out
from etdb.queries.diff.markdown import bullets, collapsed, heading
from etdb.text.numbers import counted

_MAX_ROWS = 20
_BYTES = ["base_bytes", "new_bytes", "change_bytes"]


def show(output: Output, frame: pd.DataFrame) -> None:
    """CSV and JSON hold only the table, so the rest goes to stderr."""
    lines = [visible(line) for line in (frame.attrs["headline"], *frame.attrs["lines"])]
    summary = "\n  ".join(lines) + "\n\n"
    if not output.is_for_people:
        output.show(frame)
        for line in lines:
            print_labelled("note", line)
    elif output.is_printed_table:
        write_out(summary)
        output.show(_shortened(frame), ["change_pct"])
    else:
        text = _as_comment(frame) if output.format == "markdown" else summary + as_table(frame)
        if output.path is None:
            write_out(text, "utf-8")
        else:
            write_text(output.path, [text])
            note(f"wrote {counted(len(frame), 'row')} to {output.path}")


def _shortened(frame: pd.DataFrame) -> pd.DataFrame:
    """Merge the unchanged rows into one, and likewise the smallest changes of a long table."""
    is_same = (frame["change_bytes"] == 0).fillna(False).astype(bool)
    changed = frame[~is_same]
    parts = [
        changed[:_MAX_ROWS],
        _merged(changed[_MAX_ROWS:], "more"),
        _merged(frame[is_same], "unchanged"),
    ]
    return pd.concat([part for part in parts if not part.empty], ignore_index=True)


def _merged(rows: pd.DataFrame, adjective: str) -> pd.DataFrame:
    if len(rows) < 2:
        return rows
    sums = {name: pd.array([rows[name].sum(skipna=False)], "Int64") for name in _BYTES}
    return pd.DataFrame({"module": [f"({len(rows):,} {adjective} rows)"], **sums})


def _as_comment(frame: pd.DataFrame) -> str:
    """Format the report as Markdown, for a comment on a pull request."""
    short = _shortened(frame)
    blocks = [*heading(frame), bullets(frame.attrs["lines"]), as_markdown(short)]
    if len(short) < len(frame):
        blocks.append(collapsed(f"All {len(frame):,} rows", as_markdown(frame)))
    return "\n".join(blocks)
