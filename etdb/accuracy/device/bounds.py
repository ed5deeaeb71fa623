"""The tolerance for comparisons that involve a quantized graph."""

from etdb.accuracy.compare.tolerance import Tolerance
from etdb.notes import note

#: Two correct implementations of one quantized graph round some elements to neighbouring steps.
SAME_QUANTIZED_RTOL = 0.05
#: Quantization itself moves a value further than that.
QUANTIZED_AGAINST_FLOAT_RTOL = 0.15


def bounds_for(tolerance: Tolerance, is_quantized: bool, other_is: bool) -> Tolerance:
    if tolerance.rtol is not None or not (is_quantized or other_is):
        return tolerance
    rtol = SAME_QUANTIZED_RTOL if is_quantized and other_is else QUANTIZED_AGAINST_FLOAT_RTOL
    note(f"quantized values may differ by a relative error of {rtol}; --rtol changes that")
    return Tolerance(rtol, tolerance.atol)
