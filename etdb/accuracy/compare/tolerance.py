"""The tolerance within which two values agree."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from etdb.errors import UsageError
from etdb.notes import note
from etdb.text.arguments import option


class Bounds(NamedTuple):
    """Allows an RMS error of `atol` plus `rtol` times the reference's RMS."""

    rtol: float
    atol: float

    def allowed(self, scale: float) -> float:
        return self.atol + self.rtol * scale


EXACT = Bounds(0.0, 0.0)
_DOUBLE, _SINGLE, _HALF = Bounds(1e-9, 1e-12), Bounds(1e-4, 1e-6), Bounds(1e-2, 1e-4)
_BYTE = Bounds(0.25, 1e-2)
#: Two correct implementations of one quantized graph round some elements to neighbouring steps.
_BOTH_QUANTIZED_RTOL = 0.05
#: Quantization itself moves a value further than that.
_ONE_QUANTIZED_RTOL = 0.15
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
    """The bounds that the user gave. One that is None takes the dtype's default."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not 0 <= value < math.inf:
                raise UsageError(f"{name} must be a finite number of 0 or more, not {value}")

    @property
    def is_default(self) -> bool:
        return self.rtol is None and self.atol is None

    def for_quantized(self, is_target: bool, is_reference: bool) -> Tolerance:
        """Widen the default `rtol` if the target or the reference is quantized."""
        if self.rtol is not None or not (is_target or is_reference):
            return self
        rtol = _BOTH_QUANTIZED_RTOL if is_target and is_reference else _ONE_QUANTIZED_RTOL
        advice = f"{option('rtol')} changes that"
        note(f"quantized values may differ by a relative error of {rtol}; {advice}")
        return Tolerance(rtol, self.atol)

    def for_float16(self, is_computed_so: bool) -> Tolerance:
        """Take float16's defaults, if a delegate computes in that whatever type it returns."""
        if not is_computed_so or None not in (self.rtol, self.atol):
            return self
        if self.rtol is None:
            note(
                "a delegate computes in float16, so values may differ by a relative error of "
                f"{_HALF.rtol}; {option('rtol')} changes that"
            )
        return Tolerance(*self.with_defaults(_HALF))

    def with_defaults(self, default: Bounds) -> Bounds:
        return Bounds(
            default.rtol if self.rtol is None else self.rtol,
            default.atol if self.atol is None else self.atol,
        )
