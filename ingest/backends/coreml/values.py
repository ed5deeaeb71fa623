"""Tell which of the values that Core ML logs are not their operators' results."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence

from etdb.ingest.records.kernels import op_family
from etdb.ingest.records.ops import Op

_TRANSPOSES = {"permute", "transpose", "t"}
_MOVED_TRANSPOSE = re.compile(r"transpose_\d\w*:transpose")
#: No transpose is moved past these, so they give their results in the graph's layout.
_FIXED_LAYOUT = {
    *("mm", "bmm", "matmul", "addmm", "linear", "scaled_dot_product_attention", "embedding"),
    *("convolution", "conv1d", "conv2d", "conv3d", "view", "reshape", "layer_norm"),
}


def altered_events(event_handles: Mapping[str, set[int]], operators: Sequence[Op]) -> set[str]:
    """Return the events whose values coremltools may have transposed or rescaled."""
    last_event = {handle: name for name, own in event_handles.items() for handle in own}
    altered = {op.handle for op in (*_transposed(operators, last_event), *_rescaled(operators))}
    moved = set(filter(_MOVED_TRANSPOSE.fullmatch, event_handles))
    return moved | {name for handle, name in last_event.items() if handle in altered}


def _transposed(operators: Sequence[Op], compiled: Container[int | None]) -> set[Op]:
    """Return the operators that a transpose was moved past, to cancel it with a later one.

    They keep their handles, and run in the layout from before the transpose. One that is moved and
    not cancelled takes the handle of a neighbour.
    """
    found: set[Op] = set()
    for op in operators:
        family = op_family(op.op)
        is_after = any(producer in found for producer, _ in op.inputs)
        if family in _TRANSPOSES:
            # A transpose that was dropped either begins such a stretch or ends it.
            is_transposed = op.handle not in compiled and not is_after
        else:
            is_transposed = is_after and family not in _FIXED_LAYOUT
        if is_transposed:
            found.add(op)
    return found


def _rescaled(operators: Sequence[Op]) -> Iterator[Op]:
    """Yield the terms of each quantized sum, which are divided by the scale of one of them."""
    sharing = Counter(op.handle for op in operators)
    for op in operators:
        terms = [producer for producer, _ in op.inputs if "dequantize" in producer.op]
        if op_family(op.op) in ("add", "sub") and len(terms) == 2:
            yield from terms
            if sharing[op.handle] == 1:
                yield op  # Its quantizer, which undoes that, does not share its handle.
