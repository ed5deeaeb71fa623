"""Lay out a plain-text table that fits a given width.

If it is too wide, then in this order: headers wrap, expendable columns are left out, text
wraps, and the table continues in further blocks of columns. Numbers are never broken.

It is laid out here because rich's tables cut cells and take seconds for thousands of rows.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from etdb.output.readable import NO_ROWS, Column, readable_columns

if TYPE_CHECKING:
    import pandas as pd

_GAP = "  "
#: Rather than wrap text of up to this width, drop an expendable column or start another block.
_ROOMY_TEXT = 44
#: Text is squeezed to no less than this to keep a table in one block.
_TIGHT_TEXT = 20
# Names have few spaces, so a line may also end after the punctuation between their parts.
_WORDS = re.compile(r".+?(?:[ _/]+|[.,](?!\d) *|$)")


def as_table(frame: pd.DataFrame, width: int = sys.maxsize) -> str:
    if frame.empty:
        return NO_ROWS
    columns = [_SizedColumn(column) for column in readable_columns(frame)]
    blocks = [columns] if _fits(columns, width, _TIGHT_TEXT) else _blocks(columns, width)
    return "\n".join("".join(_lines(block, width)) for block in blocks)


def columns_to_leave_out(frame: pd.DataFrame, width: int, expendable: Sequence[str]) -> list[str]:
    """Return the `expendable` columns that do not fit. Earlier ones are dropped first."""
    if frame.empty or not expendable:
        return []
    columns = {column.name: _SizedColumn(column) for column in readable_columns(frame)}
    kept = [column for name, column in columns.items() if name not in expendable]
    left_out = []
    for name in reversed(expendable):
        if _fits([*kept, columns[name]], width, _ROOMY_TEXT):
            kept.append(columns[name])
        else:
            left_out.append(name)
    return left_out[::-1]


class _SizedColumn:
    """A column with the widths of its cells and header."""

    def __init__(self, column: Column) -> None:
        self.name = column.name
        self.cells = column.cells
        self.is_numeric = column.is_numeric
        self._cell_width = max(map(_text_width, column.cells))
        self._header_width = max(_widest_word(column.name), 1)

    def width_at(self, text_limit: int) -> int:
        """Return its width with the header wrapped, and text wrapped at `text_limit`."""
        cells = self._cell_width if self.is_numeric else min(self._cell_width, text_limit)
        return max(cells, min(self._header_width, text_limit))

    def pad(self, text: str, width: int) -> str:
        padding = " " * (width - _text_width(text))
        return padding + text if self.is_numeric else text + padding


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _fits(columns: Sequence[_SizedColumn], width: int, text_limit: int) -> bool:
    return _span([column.width_at(text_limit) for column in columns]) <= width


def _blocks(columns: list[_SizedColumn], width: int) -> list[list[_SizedColumn]]:
    """Split the columns into blocks that fit, each starting with the row numbers."""
    numbers = [str(number) for number, _ in enumerate(columns[0].cells, 1)]
    row_numbers = _SizedColumn(Column("#", numbers, is_numeric=True))
    blocks = [[row_numbers, columns[0]]]
    for column in columns[1:]:
        if not _fits([*blocks[-1], column], width, _ROOMY_TEXT):
            blocks.append([row_numbers])
        blocks[-1].append(column)
    return blocks


def _widths(columns: list[_SizedColumn], width: int) -> list[int]:
    """Choose column widths: fit the cells first, then use spare room to unwrap the headers."""
    text_limit = min(width, max(column.width_at(width) for column in columns))
    while text_limit > 2 and not _fits(columns, width, text_limit):
        text_limit -= 1
    least = [column.width_at(text_limit) for column in columns]
    tallest = max(len(wrap(c.name, room)) for c, room in zip(columns, least, strict=True))
    for height in range(1, tallest):
        widths = [_widened(c.name, room, height) for c, room in zip(columns, least, strict=True)]
        if _span(widths) <= width:
            return widths
    return least


def _widened(header: str, width: int, height: int) -> int:
    while len(wrap(header, width)) > height:
        width += 1
    return width


def _lines(columns: list[_SizedColumn], width: int) -> Iterator[str]:
    widths = _widths(columns, width)

    def wrapped(cells: Sequence[str]) -> list[list[str]]:
        return [wrap(cell, room) for cell, room in zip(cells, widths, strict=True)]

    def joined(cells: list[list[str]]) -> Iterator[str]:
        for parts in zip_longest(*cells, fillvalue=""):
            yield _GAP.join(map(_SizedColumn.pad, columns, parts, widths)).rstrip() + "\n"

    headers = wrapped([column.name for column in columns])
    height = max(map(len, headers))
    yield from joined([[""] * (height - len(header)) + header for header in headers])
    yield from joined([["-" * room] for room in widths])
    for row in zip(*(column.cells for column in columns), strict=True):
        yield from joined(wrapped(row))


def _text_width(text: str) -> int:
    """Return the width in terminal cells, of which a CJK character takes two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _widest_word(text: str) -> int:
    """Return the smallest width at which `wrap` breaks no word."""
    return max((_text_width(word.rstrip()) for word in _WORDS.findall(text)), default=0)


def wrap(text: str, width: int) -> list[str]:
    """Wrap one line of text. Only the spaces at the breaks are dropped."""
    if _text_width(text) <= width:
        return [text]
    lines = [""]
    for word in _WORDS.findall(text):
        for part in [word] if _text_width(word.rstrip()) <= width else word:
            if lines[-1] and _text_width((lines[-1] + part).rstrip()) > width:
                lines.append("")
            lines[-1] += part
    return [line.rstrip() for line in lines]
