"""Format cells for people: rounded, shortened and safe to print."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain
from types import NoneType
from typing import TYPE_CHECKING, Any

from etdb.output.cells import column_names, column_values
from etdb.output.terminal import visible
from etdb.text.numbers import AtLeast, Below, column_decimals, number_cells, percent_cell

if TYPE_CHECKING:
    import pandas as pd

MISSING = "-"
NO_ROWS = "No rows.\n"

_MAX_BYTES = 32
_TIME_UNITS = ("_ms", "(ms)")
_SOURCE_LINE = re.compile(r".*[/\\].*:\d+")
_UTC_TIME = re.compile(r"^([\d-]{10})T(\d\d:\d\d):[\d.]+\+00:00$")


@dataclass(frozen=True)
class Column:
    name: str
    cells: list[str]
    is_numeric: bool


def readable_columns(frame: pd.DataFrame) -> list[Column]:
    return readable_lists(column_names(frame), column_values(frame))


def readable_lists(names: list[str], lists: list[list[Any]]) -> list[Column]:
    """Format columns that `column_values` has already given."""
    columns = list(zip(names, lists, strict=True))
    # Times are compared across columns, so they share one precision.
    times = chain.from_iterable(values for name, values in columns if name.endswith(_TIME_UNITS))
    time_decimals = column_decimals(times, digits=4)
    return [_column(name, values, time_decimals) for name, values in columns]


def _column(name: str, values: list[Any], time_decimals: int) -> Column:
    if name == "source":
        values = _short_sources(values)
    elif name.endswith("_at"):
        values = [_UTC_TIME.sub(r"\1 \2 UTC", v) if isinstance(v, str) else v for v in values]
    kinds = set(map(type, values)) - {NoneType}
    is_numeric = bool(kinds) and kinds <= {int, float, Below, AtLeast}
    if kinds == {str} or (kinds == {int} and not name.endswith("_pct")):
        texts = {value: _text(value) for value in set(values)}
        cells = [texts[value] for value in values]
    elif not is_numeric:
        cells = [_text(value) for value in values]
    elif name.endswith("_pct"):
        cells = [MISSING if value is None else percent_cell(value) for value in values]
    else:
        is_time = name.endswith(_TIME_UNITS)
        decimals = time_decimals if is_time else column_decimals(values, digits=6)
        cells = number_cells(values, decimals, MISSING)
    return Column(visible(name), cells, is_numeric)


def _text(value: object) -> str:
    if value is None:
        return MISSING
    if isinstance(value, bytes):
        rest = f"... ({len(value):,} bytes)" if len(value) > _MAX_BYTES else ""
        return value[:_MAX_BYTES].hex() + rest
    return visible(str(value))


def _short_sources(values: list[Any]) -> list[Any]:
    """Turn `/long/path/file.py:18` into `file.py:18`, keeping the folders that tell files apart."""
    texts = {value for value in values if isinstance(value, str)}
    lines = {text: text.rpartition(":") for text in texts if _SOURCE_LINE.fullmatch(text)}
    endings = {path: _endings(path) for path, _, _ in lines.values()}
    uses = Counter(ending for choices in endings.values() for ending in choices)
    short = {
        value: next((end for end in endings[path] if uses[end] == 1), path) + colon + line
        for value, (path, colon, line) in lines.items()
    }
    return [short.get(value, value) if isinstance(value, str) else value for value in values]


def _endings(path: str) -> list[str]:
    """List a path's suffixes, shortest first: `a/b/c.py` gives `c.py` and `b/c.py`."""
    return [path[slash.end() :] for slash in re.finditer(r"[/\\]", path)][::-1]
