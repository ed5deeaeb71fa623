"""Convert a DataFrame's cells to plain Python values."""

from __future__ import annotations

from collections.abc import Container
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

#: One row, by the names of its columns.
Cells = dict[str, Any]


def column_names(frame: pd.DataFrame) -> list[str]:
    return [str(name) for name in frame.columns]


def column_values(frame: pd.DataFrame) -> list[list[Any]]:
    """Return a list for each column, with None for missing values. Cells keep their own types."""
    return [_values(column) for _, column in frame.items()]


def rows_of(frame: pd.DataFrame) -> list[Cells]:
    names = column_names(frame)
    return [dict(zip(names, row, strict=True)) for row in zip(*column_values(frame), strict=True)]


def time_unit(columns: Container[Any], figure: str) -> str:
    """Return the unit of `figure` in a frame or row: cycles only if the clock rate is unknown."""
    return "cycles" if f"{figure}_cycles" in columns else "ms"


def _values(column: pd.Series[Any]) -> list[Any]:
    cells = column.to_numpy(object, copy=True)
    cells[column.isna().to_numpy()] = None
    values: list[Any] = cells.tolist()
    # An object column can hold numpy's scalars and arrays.
    if column.dtype == object and any(hasattr(kind, "tolist") for kind in set(map(type, values))):
        return [value.tolist() if hasattr(value, "tolist") else value for value in values]
    return values
