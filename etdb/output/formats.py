"""Write a frame as CSV that is safe in a spreadsheet, as JSON, or as a Markdown table."""

from __future__ import annotations

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from etdb.output.cells import column_names, column_values
from etdb.output.readable import NO_ROWS, readable_columns

if TYPE_CHECKING:
    import pandas as pd

#: Without this mark at its start, Excel does not read a file as UTF-8.
BOM = "\ufeff"

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# An underscore inside a word means nothing to Markdown, and most names here have some.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def as_csv(frame: pd.DataFrame) -> str:
    return "".join(csv_lines(column_names(frame), zip(*column_values(frame), strict=True)))


def csv_lines(names: Sequence[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Yield the header line, and then a line for each row."""
    writer = csv.writer(_Line())
    for row in chain([names], rows):
        # Most cells of an export are integers, so skipping the call for them is faster.
        yield writer.writerow([value if type(value) is int else _csv_cell(value) for value in row])


class _Line:
    """A file for `csv.writer` that returns each line, ending in LF for the sake of shell tools.

    The writer itself keeps CRLF: before Python 3.13 it would otherwise not quote a lone CR.
    """

    def write(self, line: str) -> str:
        return line.removesuffix("\r\n") + "\n"


def _csv_cell(value: object) -> object:
    if value is None or (isinstance(value, int | float) and value != -math.inf):
        return value
    text = value.hex() if isinstance(value, bytes) else str(value).replace("\0", r"\x00")
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        return "'" + text
    return text


def as_json(frame: pd.DataFrame) -> str:
    """Return a list of objects, one to a line."""
    keys = _distinct(column_names(frame))
    lines = [
        json.dumps(dict(zip(keys, map(_json_value, row), strict=True)), default=str)
        for row in zip(*column_values(frame), strict=True)
    ]
    return "[\n  " + ",\n  ".join(lines) + "\n]\n" if lines else "[]\n"


def _distinct(names: list[str]) -> list[str]:
    """Number repeated names, as `id`, `id_2`, since an object's keys must be unique."""
    keys: list[str] = []
    for name in names:
        key, number = name, 1
        while key in keys or (key != name and key in names):
            number += 1
            key = f"{name}_{number}"
        keys.append(key)
    return keys


def _json_value(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    return value


def as_markdown(frame: pd.DataFrame) -> str:
    if frame.empty:
        return NO_ROWS
    columns = readable_columns(frame)
    rows = [
        [escape(column.name) for column in columns],
        ["---:" if column.is_numeric else "---" for column in columns],
        *zip(*(map(escape, column.cells) for column in columns), strict=True),
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def escape(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)
