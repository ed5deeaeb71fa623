"""Write and parse the shapes and scalars that are stored in text columns."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from etdb.values.dtypes import Scalar


def shape_text(shape: Sequence[int | str] | None) -> str | None:
    return None if shape is None else _as_json(*shape)


@lru_cache(maxsize=1024)  # A model has many tensors and few shapes.
def _as_json(*sizes: int | str) -> str:
    return json.dumps(sizes)


@lru_cache(maxsize=1024)
def parse_shape(text: str | None) -> tuple[int | str, ...] | None:
    return None if text is None else tuple(json.loads(text))


@lru_cache(maxsize=1024)
def parse_sizes(text: str | None) -> tuple[int, ...] | None:
    """Parse the shape of a stored tensor, which is never symbolic."""
    shape = parse_shape(text)
    return None if shape is None else tuple(map(int, shape))


def scalar_text(scalar: Scalar) -> str:
    return str(scalar).lower() if isinstance(scalar, bool) else str(scalar)


def parse_scalar(kind: str, text: str) -> Scalar:
    """Parse what `scalar_text` wrote, given the scalar's type."""
    if kind == "bool":
        return text == "true"
    if kind == "int":
        return int(text)
    return float(text) if kind in ("float", "double") else text


@lru_cache(maxsize=1024)
def fits_shape(shape: str | None, declared: str | None) -> bool:
    """Return whether an actual shape fits a graph's, where a symbolic size matches any."""
    sizes, wanted = parse_shape(shape), parse_shape(declared)
    if sizes is None or wanted is None or len(sizes) != len(wanted):
        return False
    return all(isinstance(b, str) or a == b for a, b in zip(sizes, wanted, strict=True))
