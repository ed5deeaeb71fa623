"""CSV that a spreadsheet opens cleanly."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from etdb.output.cells import column_names, column_values

if TYPE_CHECKING:
    import pandas as pd

#: Without this mark at its start, Excel does not read a file as UTF-8.
BOM = "\ufeff"

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def as_csv(frame: pd.DataFrame) -> str:
    return "".join(csv_lines(column_names(frame), zip(*column_values(frame), strict=True)))


def csv_lines(names: Sequence[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Yield the header line, and then a line for each row."""
    writer = csv.writer(_Line())
    for row in chain([names], rows):
        # Most cells of an export are integers, so skipping the call for them is faster.
        yield writer.writerow([value if type(value) is int else _cell(value) for value in row])


class _Line:
    """A file for `csv.writer` that returns each line, ending in LF for the sake of shell tools.

    The writer itself keeps CRLF: before Python 3.13 it would otherwise not quote a lone CR.
    """

    def write(self, line: str) -> str:
        return line.removesuffix("\r\n") + "\n"


def _cell(value: object) -> object:
    if value is None or (isinstance(value, int | float) and value != -math.inf):
        return value
    text = value.hex() if isinstance(value, bytes) else str(value).replace("\0", r"\x00")
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        return "'" + text
    return text
