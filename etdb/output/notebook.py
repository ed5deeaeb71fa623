"""Describe a database as HTML, for a notebook."""

from __future__ import annotations

from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING

from etdb.errors import EtdbError
from etdb.output.readable import readable_columns
from etdb.text.numbers import counted

if TYPE_CHECKING:
    import pandas as pd

_MAX_ROWS = 20


def as_html(name: str, models: Callable[[], pd.DataFrame]) -> str:
    try:
        frame = models()
    except EtdbError as error:
        body = f"<p>{escape(str(error))}</p>"
    else:
        held = (
            f"{counted(frame['model'].nunique(), 'model')}, {counted(frame['run'].count(), 'run')}"
        )
        more = f" The first {_MAX_ROWS} rows of <code>models()</code>:" * (len(frame) > _MAX_ROWS)
        body = f"<p>{held}.{more}</p>{_table(frame.head(_MAX_ROWS))}"
    # The classes keep a name with dollar signs from being set as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>etdb: {escape(name)}</b>{body}</div>'


def _table(frame: pd.DataFrame) -> str:
    columns = readable_columns(frame)
    head = "".join(f"<th>{escape(column.name)}</th>" for column in columns)
    rows = zip(*(column.cells for column in columns), strict=True)
    body = "".join(f"<tr>{''.join(f'<td>{escape(c)}</td>' for c in row)}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
