"""The parts of a comparison in Markdown, for a comment on a pull request."""

from collections.abc import Iterable

import pandas as pd

from etdb.output.formats import escape
from etdb.output.terminal import visible


def heading(table: pd.DataFrame) -> list[str]:
    """Return the blocks for the headline and for each warning."""
    warnings = [f"> **Warning:** {_text(warning)}\n" for warning in table.attrs["warnings"]]
    return [f"### {_text(table.attrs['headline'])}\n", *warnings]


def bullets(lines: Iterable[str]) -> str:
    return "".join(f"- {_text(line.replace(' -> ', ' → '))}\n" for line in lines)


def collapsed(summary: str, body: str) -> str:
    return f"<details>\n<summary>{summary}</summary>\n\n{body}\n</details>\n"


def _text(text: str) -> str:
    return escape(visible(text))
