"""Write tables as an Excel workbook. Numbers stay numbers, and text never becomes a formula."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import IO, Any, NamedTuple

import pandas as pd

from etdb.extras import require
from etdb.notes import warn
from etdb.output.cells import column_names, column_values
from etdb.output.readable import MISSING
from etdb.output.scratch import scratch_folder
from etdb.output.terminal import visible
from etdb.output.times import times_for_people
from etdb.output.wide_table import phase_beside_method
from etdb.results import Answer
from etdb.text.numbers import AtLeast, Below, counted, number_cell

MAX_ROWS = 1_048_576
MAX_CHARACTERS = 32_767  # Counted in UTF-16.
MAX_INTEGER = 10**15 - 1  # Excel keeps 15 digits.

_UNWRITABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_CUT = " [cut]"
_ROWS_MEASURED = 1000
_MAX_WIDTH = 60
# A path is given room, since the file name is at its end.
_MAX_WIDTHS = {"finding": 100, "fix": 100, "note": 120, "source": 120, "library_source": 120}
_PROSE = ("finding", "fix", "note")  # Columns of sentences, which wrap.
_LINE_HEIGHT, _MAX_ROW_HEIGHT = 15, 409
_OWN_TIME = "This and the other statistics are of own time. The total includes submodules."
_WARNING_COLOUR = "#E69F00"
_COMMENT_WIDTH, _COMMENT_LINE, _MAX_COMMENT_HEIGHT = 560, 16, 600  # In pixels.
_COMMENT_LETTERS = 90  # About how many fit in that width.
_NUMBER_FORMATS = {"_ms": "#,##0.000000", "_pct": "0.0", "_cycles": "#,##0", "bytes": "#,##0"}

Columns = dict[str, list[Any]]


class _Marked(NamedTuple):
    """A number that is stored as it is, and displayed as `<0.001` or the like."""

    value: float
    number_format: str


class WorkbookSubject(NamedTuple):
    model: str
    run: str | None  # The run that its times are from.


@dataclass(frozen=True)
class Sheet:
    """One question's answers, by model."""

    title: str
    answers: dict[WorkbookSubject, Answer]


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
        self._marked = cache(lambda code: book.add_format({"num_format": code, "align": "right"}))
        self._notes: list[tuple[str, str | None, str]] = []

    def write(self, sheets: Sequence[Sheet]) -> None:
        first = self._book.add_worksheet("Contents")
        contents: list[Sequence[Any]] = []
        for sheet in sheets:
            for subject, answer in sheet.answers.items():
                rows = None if answer.frame is None else len(answer.frame)
                said = answer.missing or "\n".join(_to_read_first(answer)) or None
                contents.append((sheet.title, *subject, rows, said))
                lines = () if answer.frame is None else answer.frame.attrs.get("lines", ())
                self._notes += [(sheet.title, subject.model, n) for n in (*lines, *answer.notes)]
                if answer.frame is not None and (code := answer.frame.attrs.get("code")):
                    self._notes.append((sheet.title, subject.model, code))
            if table := _stacked(sheet):
                notes_before = len(self._notes)
                page = self._book.add_worksheet(sheet.title)
                _comment_on(page, sheet)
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
            # A share of the mean would be read as that of the median beside it.
            is_hidden = name == "share_pct" and "typical_share_pct" in table
            page.set_column(column, column, _width(name, values), None, {"hidden": is_hidden})
            if "total_p50_ms" in table and name.startswith("p50_"):
                page.write_comment(0, column, _OWN_TIME)
            first = next((value for value in values if value is not None), None)
            is_numeric = type(first) in (int, float, _Marked)
            page.write_string(0, column, name, self._number_header if is_numeric else self._header)
        page.freeze_panes(1, 0)
        page.autofilter(0, 0, shown, len(table) - 1)
        cut = 0
        for row, cells in enumerate(islice(zip(*table.values(), strict=True), shown), 1):
            if (lines := _lines(table, row - 1)) > 1:
                page.set_row(row, min(lines * _LINE_HEIGHT, _MAX_ROW_HEIGHT))
            for column, value in enumerate(cells):
                if isinstance(value, _Marked):
                    page.write_number(row, column, value.value, self._marked(value.number_format))
                elif value is not None:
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


def _to_read_first(answer: Answer) -> list[str]:
    """Return the headline and the warnings, without which the rows could mislead."""
    headline = None if answer.frame is None else answer.frame.attrs.get("headline")
    warnings = (f"Warning: {warning}" for warning in answer.warnings)
    return [visible(line) for line in (headline, *warnings) if line]


def _comment_on(page: Any, sheet: Sheet) -> None:
    """Put those in a comment, so that the header stays the first row."""
    lines = [
        f"{visible(subject.model)}: {line}" if len(sheet.answers) > 1 else line
        for subject, answer in sheet.answers.items()
        for line in _to_read_first(answer)
    ]
    if any(answer.warnings for answer in sheet.answers.values()):
        page.set_tab_color(_WARNING_COLOUR)
    if lines:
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
            has_phases = "phase" in answer.frame and answer.frame["phase"].notna().any()
            own |= _marked_columns(
                phase_beside_method(answer.frame) if has_phases else answer.frame
            )
            for name in table | own:
                table.setdefault(name, [None] * before).extend(own.get(name, [None] * count))
    return table


def _marked_columns(frame: pd.DataFrame) -> Columns:
    """Return the frame's columns, marking each time that a command would not print as it is."""
    columns = dict(zip(column_names(frame), column_values(frame), strict=True))
    bare = frame.copy(deep=False)
    bare.attrs = {}  # So that a run of one iteration keeps its columns' names.
    shown = times_for_people(bare)
    if shown is not bare:
        for label, cells in zip(column_names(shown), column_values(shown), strict=True):
            name = label.removeprefix("own_")
            columns[name] = list(map(_mark, columns[name], cells))
    return columns


def _mark(value: Any, shown: object) -> Any:
    if isinstance(shown, Below):
        return _Marked(value, f'"{number_cell(shown, 0)}"')
    if isinstance(shown, AtLeast):
        return _Marked(value, f'">="{_NUMBER_FORMATS["_ms"]}')
    return _Marked(value, f'"{MISSING}"') if shown is None and value is not None else value


def _table(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Columns:
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def _width(name: str, values: Sequence[Any]) -> int:
    values = [value.value if isinstance(value, _Marked) else value for value in values]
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
