"""How far two values may be apart."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from etdb.errors import UsageError


class Bounds(NamedTuple):
    """The root mean square of the error may be `atol` plus `rtol` times the reference's."""

    rtol: float
    atol: float

    def allowed(self, scale: float) -> float:
        return self.atol + self.rtol * scale


EXACT = Bounds(0.0, 0.0)
_DOUBLE, _SINGLE, _HALF = Bounds(1e-9, 1e-12), Bounds(1e-4, 1e-6), Bounds(1e-2, 1e-4)
_BYTE = Bounds(0.25, 1e-2)
_BY_DTYPE = {
    "float64": _DOUBLE,
    "complex128": _DOUBLE,
    "float32": _SINGLE,
    "complex64": _SINGLE,
    "float": _SINGLE,  # A Python number, most often from `Tensor.item`.
    "float16": _HALF,
    "complex32": _HALF,
    "bfloat16": Bounds(5e-2, 1e-3),
}


def default_bounds(dtype: str) -> Bounds:
    return _BY_DTYPE.get(dtype) or (_BYTE if dtype.startswith("float8") else EXACT)


@dataclass(frozen=True)
class Tolerance:
    """What is None goes by dtype."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not 0 <= value < math.inf:
                raise UsageError(f"{name} must be a finite number of 0 or more, not {value}")

    @property
    def is_default(self) -> bool:
        return self.rtol is None and self.atol is None

    def over(self, default: Bounds) -> Bounds:
        if self.is_default:
            return default
        return Bounds(
            default.rtol if self.rtol is None else self.rtol,
            default.atol if self.atol is None else self.atol,
        )
