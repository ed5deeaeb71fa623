"""Write an answer to stdout or a file, in the chosen format."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from etdb.errors import UsageError
from etdb.notes import note
from etdb.output.as_table import as_table, columns_to_leave_out
from etdb.output.files import output_path, require_writable, write_text
from etdb.output.formats import BOM, as_csv, as_json, as_markdown
from etdb.output.terminal import terminal_width, visible_lines, write_out
from etdb.text.numbers import counted

if TYPE_CHECKING:
    import pandas as pd

WRITERS: dict[str, Callable[[pd.DataFrame], str]] = {
    "table": as_table,
    "csv": as_csv,
    "json": as_json,
    "markdown": as_markdown,
}
_EXTENSIONS = {
    "": "table",
    ".txt": "table",
    ".csv": "csv",
    ".json": "json",
    ".md": "markdown",
    ".markdown": "markdown",
}


@dataclass(frozen=True)
class Output:
    format: str
    #: None for stdout.
    path: Path | None

    @classmethod
    def choose(cls, format: str | None, file: str | None) -> Output:
        """Use the given format, or else the one for the file's extension, or else a table."""
        if file is None or file == "-":
            return cls(format or "table", None)
        path = output_path(file)
        format = format or _EXTENSIONS.get(path.suffix.lower())
        if format is None:
            raise UsageError(
                f"{file}: {path.suffix} names no format; "
                "use .csv, .json, .md or .txt, or give --format"
            )
        require_writable(path)
        return cls(format, path)

    @property
    def is_printed_table(self) -> bool:
        """Whether a person will read it in a terminal, so that it may be shortened."""
        return self.format == "table" and self.path is None

    @property
    def is_for_people(self) -> bool:
        """Whether its numbers are rounded for reading, unlike those of CSV and JSON."""
        return self.format in ("table", "markdown")

    def show(self, frame: pd.DataFrame, expendable: Sequence[str] = ()) -> None:
        """Write the frame. A printed table that is too wide drops `expendable` columns in order."""
        if self.path is not None:
            mark = BOM if self.format == "csv" else ""
            write_text(self.path, [mark, WRITERS[self.format](frame)])
            note(f"wrote {counted(len(frame), 'row')} to {self.path}")
        elif self.format == "table":
            _print_table(frame, [name for name in expendable if name in frame])
        else:
            self._print_data(WRITERS[self.format](frame))
            if frame.empty and self.format != "markdown":
                note("no rows")

    def _print_data(self, text: str) -> None:
        if sys.stdout.isatty():
            write_out(visible_lines(text))
        else:
            # A BOM breaks some scripts, so a pipe gets one only if a spreadsheet would need it.
            mark = BOM if self.format == "csv" and not text.isascii() else ""
            write_out(mark + text, "utf-8")


def expendable_columns(frame: pd.DataFrame, by: str, others: Sequence[str]) -> list[str]:
    """Return `method` and `count` if they are constant, then `others`, but never the column `by`.

    In `others`, `min_` stands for both `min_ms` and `min_cycles`.
    """
    names = [
        name
        for name in ("method", "count")
        if name in frame and frame[name].nunique(dropna=False) == 1
    ]
    for other in others:
        names += [name for name in frame.columns if other in (name, name.rpartition("_")[0] + "_")]
    return [name for name in names if name != by]


def _print_table(frame: pd.DataFrame, expendable: Sequence[str]) -> None:
    width = terminal_width()
    left_out = columns_to_leave_out(frame, width, expendable)
    write_out(as_table(frame.drop(columns=left_out), width))
    if left_out:
        names = ", ".join(_described(frame, name) for name in frame if name in left_out)
        note(f"left out to fit: {names}; --format csv has all")


def _described(frame: pd.DataFrame, name: object) -> str:
    """Return a column's name, with its value if that is the same label or count in every row."""
    values = frame[str(name)]
    is_constant = values.nunique(dropna=False) == 1 and values.notna().all()
    return f"{name} ({values.iloc[0]})" if is_constant and values.dtype.kind != "f" else str(name)
