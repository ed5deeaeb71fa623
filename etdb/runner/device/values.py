"""The files of a runner's inputs and outputs, in the format of ExecuTorch's `executor_runner`.

Each holds one value and no header: a tensor's elements as they lie in the runtime's memory.
"""

import math
import struct
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from etdb.errors import UsageError
from etdb.ingest.decoding.layout import strided_tensor, strides_of
from etdb.ingest.decoding.span import Span, Tensor
from etdb.ingest.records.program import Method, ProgramTensor
from etdb.notes import warn
from etdb.runner.cases import Case
from etdb.values.dtypes import Scalar, item_size

_SCALAR_FORMATS = {"int": "<q", "float": "<d", "bool": "?"}


def write_inputs(folder: Path, case: Case, method: Method) -> list[Path]:
    """Write a file for each input. That of an input which is None is empty."""
    files = []
    for position, (value, index) in enumerate(zip(case.inputs, method.inputs, strict=True)):
        if isinstance(value, Tensor):
            declared = method.tensors[index]
            content = _in_memory_order(value, declared)
            if value.shape != declared.shape:
                warn(
                    f"input {position} is {list(value.shape)}, but its file cannot say so, and "
                    f"executor_runner takes a dynamic input only at its bound, "
                    f"{list(declared.shape)}"
                )
        else:
            content = _scalar_bytes(value, method.scalar_types.get(index), position)
        files.append(folder / f"input-{position}.bin")
        files[-1].write_bytes(content)
    return files


def _scalar_bytes(value: Scalar | None, kind: str | None, position: int) -> bytes:
    if kind not in _SCALAR_FORMATS:
        return value.encode() if isinstance(value, str) else b""
    try:
        return struct.pack(_SCALAR_FORMATS[kind], value)
    except struct.error:
        raise UsageError(f"input {position} must be of type {kind}, not {value!r}") from None


def _in_memory_order(tensor: Tensor, declared: ProgramTensor) -> bytes:
    content, order = tensor.data.read(), declared.dim_order
    if not content or list(order) == sorted(order):
        return content
    elements = np.frombuffer(content, np.uint8).reshape(*tensor.shape, -1)
    return elements.transpose(*order, len(order)).tobytes()


def read_outputs(base: Path, method: Method, case: Case | None) -> list[Tensor | Scalar | None]:
    """Return the tensor in each output's file `BASE-N.bin`, or None where there is none."""
    outputs: list[Tensor | Scalar | None] = []
    expected = chain(case.expected if case else (), repeat(None))
    for position, (index, wanted) in enumerate(zip(method.outputs, expected, strict=False)):
        file, declared = Path(f"{base}-{position}.bin"), method.tensors.get(index)
        if declared and file.is_file():
            outputs.append(_as_tensor(Span.of_bytes(file.read_bytes()), declared, wanted))
        else:
            outputs.append(None)
    return outputs


def _as_tensor(data: Span, declared: ProgramTensor, expected: Tensor | Scalar | None) -> Tensor:
    """Give the bytes the declared or the expected shape. If they fill neither, they stay flat."""
    width = item_size(declared.dtype)
    if width is None or data.size % width:
        return Tensor("uint8", (data.size,), data)
    shapes = [declared.shape]
    if declared.is_dynamic and isinstance(expected, Tensor):
        shapes.append(expected.shape)
    for shape in shapes:
        if len(shape) == len(declared.shape) and math.prod(shape) * width == data.size:
            strides = strides_of(shape, declared.dim_order)
            return strided_tensor(data, declared.dtype, shape, strides)
    return Tensor(declared.dtype, (data.size // width,), data)
