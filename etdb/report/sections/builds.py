"""The report's section that puts the model beside its other builds."""

import math
import re
from collections.abc import Callable, Iterator, Mapping

import pandas as pd

from etdb.findings.finding import rounded_bytes
from etdb.output.cells import Cells, rows_of
from etdb.queries.compare.standings import FAILED
from etdb.report.colours import GREEN, GREY, RED
from etdb.report.labelled_bars import LabelledBar, labelled_bars
from etdb.report.parts import Block, Chart, Figure, Section, TableBlock, VerdictBlock, section
from etdb.results import Answer
from etdb.store.rows import grouped
from etdb.text.numbers import quantity, scientific
from etdb.text.words import joined
from etdb.timing.phases import DECODE

#: A bar's length, if it gets a bar, and its amount in words. None if the amount is unknown.
_Measure = Callable[[Cells], tuple[float | None, str] | None]

_PICK, _OTHER = "the pick", "not picked"
_COLOURS = {_PICK: GREEN, _OTHER: GREY, FAILED: RED}


def builds(totals: Answer, layers: Answer) -> Section:
    """Chart and list the answer of `compare`, and list its answer by module."""

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        figure = _side_by_side(frame)
        if figure is None and FAILED not in set(frame["standing"]):
            return
        pick, *rest = re.split(r"(?<=\.) (?=[A-Z])", frame.attrs["headline"])
        yield VerdictBlock(pick, rest)
        yield Chart({"all builds": figure} if figure else {})
        yield TableBlock("By build", _for_reading(frame), "compare")
        if layers.frame is not None:
            command = "compare --by module"
            yield TableBlock("By module", layers.frame, command, layers.notes, layers.warnings)

    guide = (
        "This build beside the others. Less is better in each figure. One beats another if it is "
        "no worse in any, and better in one."
    )
    if_empty = "No build has a time, a size or an error; load the .pte or an ETDump of each."
    return section("Builds", guide, totals, blocks, if_empty=if_empty)


def _for_reading(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the notes, which stand under the chart, and the caveats that hold for no row."""
    unused = [name for name in ("is_estimated", "is_ram_lower_bound") if not frame[name].any()]
    return frame.drop(columns=["note", *unused])


def _side_by_side(frame: pd.DataFrame) -> Figure | None:
    rows, obstacles = rows_of(frame), frame.attrs["obstacles"]
    is_llm = any(row.get("phase") == DECODE for row in rows)
    measures: dict[str, _Measure] = {
        "A decode step" if is_llm else "Median time": lambda row: _time(row, "p50", obstacles),
        "A whole prompt": lambda row: _time(row, "prefill", obstacles),
        "Size": _size,
        "RAM": _ram,
        "Relative error": _error,
    }
    known = {title: measure for title, measure in measures.items() if any(map(measure, rows))}
    if not known:
        return None
    kinds = [_kind(row, frame.attrs["pick"]) for row in rows]
    groups = {
        title: [_bar(row, measure, kind) for row, kind in zip(rows, kinds, strict=True)]
        for title, measure in known.items()
    }
    notes = [
        f"The time of {name} has no bar, as it cannot be compared: {why}."
        for name, why in obstacles.items()
    ]
    if basis := frame.attrs["error_basis"]:
        notes.append(f"The error is {basis}.")
    noted = grouped((row["note"], row["name"]) for row in rows if row["note"])
    notes += [f"{joined(names)}: {note}." for note, names in noted.items()]
    if "A whole prompt" in known:
        notes.append("The prompts may differ in length.")
    legend = {kind: colour for kind, colour in _COLOURS.items() if kind in kinds}
    return Figure(
        *labelled_bars(groups),
        legend if len(legend) > 1 else {},
        notes,
        description=f"Bars for {len(rows)} builds, in groups: {'; '.join(known)}.",
    )


def _kind(row: Cells, pick: str | None) -> str:
    if row["standing"] == FAILED:
        return FAILED
    return _PICK if row["name"] == pick else _OTHER


def _bar(row: Cells, measure: _Measure, kind: str) -> LabelledBar:
    length, amount = measure(row) or (None, "unknown")
    standing = f"beaten by {row['beaten_by']}" if row["beaten_by"] else row["standing"]
    return LabelledBar(row["name"], length, amount, _COLOURS[kind], [standing])


def _time(row: Cells, figure: str, obstacles: Mapping[str, str]) -> tuple[float | None, str] | None:
    for unit in ("ms", "cycles"):
        if (time := row.get(f"{figure}_{unit}")) is not None:
            amount = quantity(time, unit) + ", estimated" * bool(row["is_estimated"])
            return (
                (None, f"{amount}, not comparable") if row["name"] in obstacles else (time, amount)
            )
    return None


def _size(row: Cells) -> tuple[float, str] | None:
    return None if row["bytes"] is None else (row["bytes"], rounded_bytes(row["bytes"]))


def _ram(row: Cells) -> tuple[float, str] | None:
    if row["ram_bytes"] is None:
        return None
    limit = "at least" if row["is_ram_lower_bound"] else "about"
    return row["ram_bytes"], f"{limit} {rounded_bytes(row['ram_bytes'])}"


def _error(row: Cells) -> tuple[float | None, str] | None:
    if (error := row["relative_error"]) is None:
        return None
    return (error, scientific(error, 2)) if math.isfinite(error) else (None, "NaN or infinite")
