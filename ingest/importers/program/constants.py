"""Read what a program's constant methods, such as `get_max_seq_len`, return."""

import json
import math

from etdb.ingest.records.program import Method, ProgramTensor
from etdb.values.dtypes import to_array
from etdb.values.literals import scalar_text

#: A larger tensor is a weight rather than a setting.
_MAX_ELEMENTS = 64


def constant_outputs(method: Method) -> dict[int, str]:
    """Return the text of each output, by its position, if the method computes nothing."""
    if method.instructions or method.inputs:
        return {}
    literals = {}
    for position, index in enumerate(method.outputs):
        if index in method.scalars:
            literals[position] = scalar_text(method.scalars[index])
        elif index in method.tensors and (text := _tensor_text(method.tensors[index])):
            literals[position] = text
    return literals


def _tensor_text(tensor: ProgramTensor) -> str | None:
    is_contiguous = list(tensor.dim_order) == sorted(tensor.dim_order)
    if tensor.data is None or tensor.arena is not None or not is_contiguous:
        return None
    if not 0 < math.prod(tensor.shape) <= _MAX_ELEMENTS or "complex" in tensor.dtype:
        return None
    return json.dumps(to_array(tensor.data.read(), tensor.dtype).reshape(tensor.shape).tolist())
