"""Write tables as an Excel workbook. Numbers stay numbers, and text never becomes a formula."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, NamedTuple

from etdb.extras import require
from etdb.notes import warn
from etdb.output.cells import column_names, column_values
from etdb.output.scratch import scratch_folder
from etdb.output.terminal import visible
from etdb.results import Answer
from etdb.text.numbers import counted

MAX_ROWS = 1_048_576
MAX_CHARACTERS = 32_767  # Counted in UTF-16.
MAX_INTEGER = 10**15 - 1  # Excel keeps 15 digits.

_UNWRITABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_CUT = " [cut]"
_ROWS_MEASURED = 1000
_MAX_WIDTH = 60
_MAX_WIDTHS = {"finding": 100, "note": 120, "source": 120}  # The file name ends a long path.
_PROSE = ("finding", "note")  # Columns of sentences, which wrap.
_LINE_HEIGHT, _MAX_ROW_HEIGHT = 15, 409
_WARNING_COLOUR = "#E69F00"
_COMMENT_WIDTH, _COMMENT_LINE, _MAX_COMMENT_HEIGHT = 560, 16, 600  # In pixels.
_COMMENT_LETTERS = 90  # About how many fit in that width.
_NUMBER_FORMATS = {"_ms": "#,##0.000000", "_pct": "0.0", "_cycles": "#,##0", "bytes": "#,##0"}

Columns = dict[str, list[Any]]


class Subject(NamedTuple):
    model: str
    run: str | None  # The run that its times are from.


@dataclass(frozen=True)
class Sheet:
    """One question's answers, by model."""

    title: str
    answers: dict[Subject, Answer]


def write_workbook(file: IO[bytes], sheets: Sequence[Sheet]) -> None:
    xlsxwriter = require("xlsxwriter", "xlsx")
    with scratch_folder() as scratch:
        options = {"constant_memory": True, "tmpdir": str(scratch), "use_zip64": True}
        try:
            with xlsxwriter.Workbook(file, options) as book:
                _Writer(book).write(sheets)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # The OSError, which says why.


class _Writer:
    def __init__(self, book: Any) -> None:
        self._book = book
        header = {"bold": True, "bg_color": "#E8ECF1", "bottom": 1}
        self._header = book.add_format(header)
        self._number_header = book.add_format(header | {"align": "right", "indent": 2})
        #: By a column's name, or for numbers by its ending.
        self._styles = dict.fromkeys(_PROSE, book.add_format({"text_wrap": True}))
        for ending, code in _NUMBER_FORMATS.items():
            self._styles[ending] = book.add_format({"num_format": code})
        self._notes: list[tuple[str, str | None, str]] = []

    def write(self, sheets: Sequence[Sheet]) -> None:
        first = self._book.add_worksheet("Contents")
        contents: list[Sequence[Any]] = []
        for sheet in sheets:
            for subject, answer in sheet.answers.items():
                rows = None if answer.frame is None else len(answer.frame)
                caveat = answer.missing or "\n".join(_warnings(answer)) or None
                contents.append((sheet.title, *subject, rows, caveat))
                self._notes += [(sheet.title, subject.model, note) for note in answer.notes]
            if table := _stacked(sheet):
                notes_before = len(self._notes)
                page = self._book.add_worksheet(sheet.title)
                _flag_warnings(page, sheet)
                self._fill(page, table)
                contents += [(sheet.title, *[None] * 3, n) for *_, n in self._notes[notes_before:]]
        self._fill(first, _table(("sheet", "model", "run", "rows", "note"), contents))
        notes = _table(("sheet", "model", "note"), self._notes)
        self._fill(self._book.add_worksheet("Notes"), notes)

    def _fill(self, page: Any, table: Columns) -> None:
        count = len(next(iter(table.values())))
        shown = count if count < MAX_ROWS else MAX_ROWS - 2  # The last row then says so.
        endings = (next(filter(name.endswith, _NUMBER_FORMATS), name) for name in table)
        styles = [self._styles.get(ending) for ending in endings]
        for column, (name, values) in enumerate(table.items()):
            page.set_column(column, column, _width(name, values))
            is_numeric = type(next((v for v in values if v is not None), None)) in (int, float)
            page.write_string(0, column, name, self._number_header if is_numeric else self._header)
        page.freeze_panes(1, 0)
        page.autofilter(0, 0, shown, len(table) - 1)
        cut = 0
        for row, cells in enumerate(islice(zip(*table.values(), strict=True), shown), 1):
            if (lines := _lines(table, row - 1)) > 1:
                page.set_row(row, min(lines * _LINE_HEIGHT, _MAX_ROW_HEIGHT))
            for column, value in enumerate(cells):
                if value is not None:
                    cut += _write_cell(page, row, column, value, styles[column])
        if cut:
            self._warn(page, f"text is cut to a cell's limit in {counted(cut, 'cell')}")
        if shown < count:
            message = f"only the first {shown:,} of {count:,} rows fit in a sheet"
            page.write_string(shown + 1, 0, message, self._header)
            self._warn(page, message)

    def _warn(self, page: Any, message: str) -> None:
        self._notes.append((page.name, None, message))
        warn(
            f"in the sheet {page.name!r}, {message}; the command's `-o FILE.csv` has no such limit"
        )


def _warnings(answer: Answer) -> list[str]:
    return [f"Warning: {visible(warning)}" for warning in answer.warnings]


def _flag_warnings(page: Any, sheet: Sheet) -> None:
    """Colour the tab, and put the warnings in a comment, so that the header stays the first row."""
    lines = [
        f"{visible(subject.model)}: {warning}" if len(sheet.answers) > 1 else warning
        for subject, answer in sheet.answers.items()
        for warning in _warnings(answer)
    ]
    if lines:
        page.set_tab_color(_WARNING_COLOUR)
        height = _COMMENT_LINE * (1 + _wrapped_lines("\n".join(lines), _COMMENT_LETTERS))
        size = {"width": _COMMENT_WIDTH, "height": min(height, _MAX_COMMENT_HEIGHT)}
        page.write_comment(0, 0, _truncated(_writable("\n".join(lines))), size)


def _stacked(sheet: Sheet) -> Columns:
    """Concatenate the models' rows into one table, with the union of their columns."""
    table: Columns = {}
    for subject, answer in sheet.answers.items():
        if answer.frame is not None:
            before, count = len(table.get("model", ())), len(answer.frame)
            own = {"model": [subject.model] * count}
            own |= zip(column_names(answer.frame), column_values(answer.frame), strict=True)
            for name in table | own:
                table.setdefault(name, [None] * before).extend(own.get(name, [None] * count))
    return table


def _table(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Columns:
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def _width(name: str, values: Sequence[Any]) -> int:
    numbers = (v for v in values if isinstance(v, int | float) and math.isfinite(v))
    largest = max(map(abs, numbers), default=None)  # Too narrow a column shows it as ###.
    lengths = [len(value) for value in values[:_ROWS_MEASURED] if isinstance(value, str)]
    if largest is not None:
        lengths.append(len(f"{-largest:,.6f}" if float in map(type, values) else f"{-largest:,}"))
    widest = min(max(lengths, default=0), _MAX_WIDTHS.get(name, _MAX_WIDTH))
    return max(widest + 2, len(name) + 5)  # The filter's button covers the end of the header.


def _lines(table: Columns, index: int) -> int:
    """Return how many lines a row's text wraps to, since not every viewer fits rows to text."""
    texts = ((table[name][index] or "", _MAX_WIDTHS[name]) for name in _PROSE if name in table)
    return max((_wrapped_lines(text, width) for text, width in texts), default=1)


def _wrapped_lines(text: str, width: int) -> int:
    return sum(math.ceil(len(line) / width) for line in text.split("\n"))


def _write_cell(page: Any, row: int, column: int, value: Any, style: Any) -> bool:
    """Write a cell by its Python type, not by how it looks. Return whether it was truncated."""
    if isinstance(value, bool):
        page.write_boolean(row, column, value)
        return False
    if abs(value) <= MAX_INTEGER if isinstance(value, int) else _is_finite(value):
        page.write_number(row, column, value, style)
        return False
    whole = _writable(value.hex() if isinstance(value, bytes) else str(value))
    text = _truncated(whole)
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for its own markup, and write it unescaped.
        page.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        page.write_string(row, column, text, style)
    return text != whole


def _writable(text: str) -> str:
    return _UNWRITABLE.sub(lambda match: visible(match[0]), text)


def _is_finite(value: object) -> bool:
    return isinstance(value, float) and math.isfinite(value)


def _truncated(text: str) -> str:
    data = text.encode("utf-16-le")
    if len(data) <= 2 * MAX_CHARACTERS:
        return text
    return data[: 2 * (MAX_CHARACTERS - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
