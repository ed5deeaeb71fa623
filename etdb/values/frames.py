"""DataFrames whose columns have the same types whatever rows they hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import pandas as pd

Columns = Mapping[str, type]
TypedColumn = tuple[type, list[Any]]

_keeps_strings = ContextVar("keeps_strings", default=False)


@contextmanager
def text_as_objects() -> Iterator[None]:
    """Within the block, columns of text hold Python's own strings, as they do in pandas 2.

    This is for frames that only etdb reads. pandas 3 would copy each cell in, and out at each use.
    """
    token = _keeps_strings.set(True)
    try:
        yield
    finally:
        _keeps_strings.reset(token)


def frame(rows: Iterable[Sequence[Any]], columns: Columns) -> pd.DataFrame:
    """Build a frame from tuples. A column's type is str, int, float, bool or object."""
    cells = list(zip(*rows, strict=True)) or [()] * len(columns)
    typed = zip(columns.values(), map(list, cells), strict=True)
    return frame_of_columns(dict(zip(columns, typed, strict=True)))


def frame_of_columns(columns: Mapping[str, TypedColumn]) -> pd.DataFrame:
    return pd.DataFrame({name: _column(values, kind) for name, (kind, values) in columns.items()})


def public_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns whose names begin with `_`, which a query adds if asked `with_kinds`.

    They tell findings and charts what each row is, and are never shown or returned to the user.
    """
    internal = [name for name in table.columns if name.startswith("_")]
    return table.drop(columns=internal) if internal else table


def _column(values: list[Any], kind: type) -> pd.Series[Any]:
    if kind is int:
        return pd.Series(values, dtype="Int64" if None in values else "int64")
    if kind is bool:
        return pd.Series(values, dtype="boolean" if None in values else "bool")
    if kind is float:
        return pd.Series(values, dtype="float64")
    if kind is str and values and not _keeps_strings.get():
        return pd.Series(values)  # pandas 2 and 3 each have their own type for text.
    return pd.Series(values, dtype=object)
