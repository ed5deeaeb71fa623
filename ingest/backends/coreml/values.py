"""Tell which of the values that Core ML logs are not laid out as their operators' results are."""

from collections.abc import Mapping, Sequence

from etdb.ingest.records.kernels import op_family
from etdb.ingest.records.ops import Op

_TRANSPOSES = {"permute", "transpose", "t"}
#: No transpose is moved past these, so they give their results in the graph's layout.
_FIXED_LAYOUT = {
    *("mm", "bmm", "matmul", "addmm", "linear", "scaled_dot_product_attention", "embedding"),
    *("convolution", "conv1d", "conv2d", "conv3d", "view", "reshape", "layer_norm"),
}


def transposed_events(event_handles: Mapping[str, set[int]], operators: Sequence[Op]) -> set[str]:
    """Return the events that may run on transposed tensors.

    coremltools cancels two transposes that have only such operators as a sum or an activation
    between them. Those keep their handles, and run in the layout from before the first transpose.
    """
    last_event = {handle: name for name, own in event_handles.items() for handle in own}
    transposed: set[Op] = set()
    for op in operators:
        family = op_family(op.op)
        is_after = any(producer in transposed for producer, _ in op.inputs)
        if family in _TRANSPOSES:
            # A dropped transpose either begins such a stretch or ends it.
            is_transposed = op.handle not in last_event and not is_after
        else:
            is_transposed = is_after and family not in _FIXED_LAYOUT
        if is_transposed:
            transposed.add(op)
    return {last_event[op.handle] for op in transposed if op.handle in last_event}
