"""A Markdown table, for an issue or a pull request."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from etdb.output.readable import NO_ROWS, readable_columns

if TYPE_CHECKING:
    import pandas as pd

# An underscore inside a word means nothing to Markdown, and most names here have some.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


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
    return _MARKUP.sub(r"\\\g<0>", text)
