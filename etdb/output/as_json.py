"""JSON: a list of objects, one to a line."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING

from etdb.output.cells import column_names, column_values

if TYPE_CHECKING:
    import pandas as pd


def as_json(frame: pd.DataFrame) -> str:
    keys = _distinct(column_names(frame))
    lines = [
        json.dumps(dict(zip(keys, map(_value, row), strict=True)), default=str)
        for row in zip(*column_values(frame), strict=True)
    ]
    return "[\n  " + ",\n  ".join(lines) + "\n]\n" if lines else "[]\n"


def _distinct(names: list[str]) -> list[str]:
    """Number repeated names, as `id`, `id_2`, since an object's keys must be unique."""
    keys: list[str] = []
    for name in names:
        key, number = name, 1
        while key in keys or (key != name and key in names):
            number += 1
            key = f"{name}_{number}"
        keys.append(key)
    return keys


def _value(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list | tuple):
        return [_value(item) for item in value]
    return value
