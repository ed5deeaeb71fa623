"""Print a comparison's verdict, changes and table."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from etdb.notes import note
from etdb.output.as_table import as_table
from etdb.output.destination import Output
from etdb.output.files import write_text
from etdb.output.formats import as_markdown
from etdb.output.readable import MISSING, readable_columns
from etdb.output.terminal import print_labelled, visible, write_out
from etdb.output.wide_table import phase_beside_method
from etdb.queries.diff.footprint import display as footprint
from etdb.queries.diff.markdown import bullets, collapsed, heading
from etdb.text.numbers import Below, counted
from etdb.text.words import sentence
from etdb.timing.phases import DECODE, PREFILL

#: The prefixes of changes to one operator type in one module. A large model has hundreds.
_DETAILS = ("fallback ", "CPU kernel ")
_MAX_DETAILS = 10
_MEMORY = "planned memory "
_TITLES = {DECODE: "Decode, per step", PREFILL: "Prefill, per prompt"}


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    """Print or write the report. CSV and JSON hold only the table, so the rest goes to stderr."""
    if "change_bytes" in frame:
        footprint.show(output, frame)
        return
    if output.format in ("csv", "json"):
        output.show(frame)
        for line in (frame.attrs["headline"], *summary_lines(frame, _brief(frame))):
            print_labelled("note", visible(line))
        return
    table = _for_reading(with_resolutions(frame))
    lines = summary_lines(frame, _brief(frame) if output.path is None else frame.attrs["lines"])
    summary = "\n  ".join(map(visible, [frame.attrs["headline"], *lines])) + "\n"
    if output.path is not None:
        plain = [summary] if table.empty else [as_table(table), "\n", summary]
        write_text(output.path, [_as_comment(table)] if output.format == "markdown" else plain)
        note(f"wrote {counted(len(frame), 'row')} to {output.path}")
    elif output.format == "markdown":
        write_out(_as_comment(table), "utf-8")
    else:
        # The summary comes last, where a long table cannot scroll it away.
        for title, rows in _by_phase(table):
            write_out(title)
            output.show(rows, [rows.columns[-1]])
            write_out("\n")
        write_out(summary)


def _by_phase(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield a titled table for each phase, unless each has only one row."""
    if "phase" not in table or not table["phase"].duplicated().any():
        yield from [] if table.empty else [("", table)]
        return
    for phase, rows in table.groupby("phase", sort=False, dropna=False):
        title = "In no phase" if pd.isna(phase) else _TITLES.get(str(phase), str(phase))
        yield f"{visible(title)}\n", rows.drop(columns="phase")


def summary_lines(frame: pd.DataFrame, changes: Sequence[str]) -> list[str]:
    """Return what follows the headline: where time was lost, and then the changes."""
    lines = [*frame.attrs["slowdowns"], *changes]
    if omitted := frame.attrs["memory_note"]:
        last = max(index for index, line in enumerate(lines) if line.startswith(_MEMORY))
        lines.insert(last + 1, sentence(omitted))
    return lines


def with_resolutions(frame: pd.DataFrame) -> pd.DataFrame:
    """Show each median that is below its timer's resolution as that, and not as 0."""
    bounds = [name for name in frame if "_resolution_" in str(name)]
    shown = frame.drop(columns=bounds)
    for bound in bounds:
        name = str(bound).replace("_resolution", "")
        if frame[bound].notna().any():
            pairs = zip(frame[name].tolist(), frame[bound].tolist(), strict=True)
            cells = [time if pd.isna(below) else Below(below) for time, below in pairs]
            shown[name] = pd.Series(cells, frame.index, object)
    return shown


def _brief(frame: pd.DataFrame) -> list[str]:
    lines, rest = _main_and_rest(frame.attrs["lines"])
    if rest:
        lines.append(f"and {counted(len(rest), 'more change')}; --format markdown has all")
    return lines


def _main_and_rest(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split the lines into the totals with the first few details, and the other details."""
    details = [line for line in lines if line.startswith(_DETAILS)]
    rest = details[_MAX_DETAILS:]
    left_out = set(rest)
    return [line for line in lines if line not in left_out], rest


def _for_reading(frame: pd.DataFrame) -> pd.DataFrame:
    """Merge the bounds into one last column, and drop the columns that add nothing."""
    unit = "cycles" if "base_cycles" in frame else "ms"
    bounds = [f"change_low_{unit}", f"change_high_{unit}"]
    lows, highs = (column.cells for column in readable_columns(frame) if column.name in bounds)
    intervals = [
        MISSING if low == MISSING else f"{low} to {high}"
        for low, high in zip(lows, highs, strict=True)
    ]
    unneeded = bounds + [name for name in frame.columns if name.endswith("_ms") and unit != "ms"]
    if frame.columns[0] != "method" and frame["method"].nunique(dropna=False) == 1:
        unneeded.append("method")
    if "instances" in frame:
        both = frame[(frame["instances"] > 0) & (frame["base_instances"] > 0)]
        if both["instances"].equals(both["base_instances"]):
            unneeded += ["base_instances", "instance_change_pct"]
    return (
        phase_beside_method(frame).drop(columns=unneeded).assign(**{f"interval_{unit}": intervals})
    )


def _as_comment(table: pd.DataFrame) -> str:
    """Format the report as Markdown, for a comment on a pull request."""
    lines, rest = _main_and_rest(table.attrs["lines"])
    blocks = [*heading(table), bullets(summary_lines(table, lines))]
    if rest:
        blocks.append(collapsed(counted(len(rest), "more change"), bullets(rest)))
    is_quiet = table["verdict"] == "within noise"
    if not is_quiet.all():
        blocks.append(as_markdown(table[~is_quiet]))
    if is_quiet.any():
        quiet = table[is_quiet]
        blocks.append(collapsed(f"{counted(len(quiet), 'row')} within noise", as_markdown(quiet)))
    return "\n".join(block for block in blocks if block)
