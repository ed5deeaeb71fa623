"""List the operations of a Core ML model, and the constants that they read."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from etdb.ingest.backends.coreml.mil import InWeightFile, Literal, Operation
from etdb.ingest.backends.coreml.package import Package
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.records.program import BackendOp, BlobConstant

#: What coremltools appends to a name when it converts or compresses the value.
_SUFFIXES = re.compile(r"_(?:(?:to|cast)_(?:fp|u?int)\d+|quantized|palettized|sparsified).*")
#: The roles of an operation's parameters. Any other is an operand.
_ROLES = {"weight": "filter", "bias": "bias", "beta": "bias"}
#: The parameters of a `constexpr_` operation that help to decompress its data.
_COMPANIONS = {
    "scale": "scales",
    **dict.fromkeys(("zero_point", "offset"), "zero points"),
    "lut": "palette",
    **dict.fromkeys(("mask", "data_mask", "indices_mask"), "mask"),
}
#: The fewest elements of a value in the program itself that counts as a weight. The smaller are
#: nearly all settings, such as strides.
_LEAST_INLINE = 10
#: A weight that is compressed in every way has five parts.
_MAX_PARTS = 8
_TORCH_NAMES = {"fp16": "float16", "fp32": "float32", "fp64": "float64", "bf16": "bfloat16"}


def graph_name(name: str) -> str:
    """Return the name that a MIL variable had when it came from the graph, if it did."""
    return _SUFFIXES.sub("", name)


def read_ops(blob: Span) -> list[BackendOp]:
    """Return the operations that run, which leaves out those that give constants."""
    package = Package(blob)
    handles = package.handles()
    ops: list[BackendOp] = []
    producers: dict[str | Literal, int] = {}
    for op, outputs, (dtype, shape), arguments in _computing(package.operations()):
        name = outputs[0] if outputs else None
        inputs = tuple(sorted({producers[each] for _, each in arguments if each in producers}))
        producers |= dict.fromkeys(outputs, len(ops))
        handle = handles.get(f"{name}:{op}")
        ops.append(BackendOp(op, handle, dtype, shape, inputs=inputs, output_name=name))
    return ops


def read_constants(blob: Span) -> list[BlobConstant]:
    """Return each stored part of each weight, once for each operation that reads it."""
    package = Package(blob)
    operations = package.operations()
    weights = _WeightIndex(package)
    for operation in operations:
        if operation.is_constant:
            weights.add(operation)
    constants = [
        constant
        for position, operation in enumerate(_computing(operations))
        for parameter, argument in operation.arguments
        for constant in weights.read_as(argument, _ROLES.get(parameter, "operand"), position)
    ]
    distinct = {(c.data.offset, c.data.size) for c in constants if isinstance(c.data, Span)}
    if sum(size for _, size in distinct) > blob.size:
        raise FormatError("damaged: its weights overlap")
    return constants


def _computing(operations: list[Operation]) -> Iterator[Operation]:
    return (operation for operation in operations if not operation.is_constant)


class _Part(NamedTuple):
    data: Span
    dtype: str | None
    companion: str | None = None  # Its role, unless it holds the weight's own elements.


class _WeightIndex:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._by_name: dict[str, tuple[Operation, list[_Part]]] = {}

    def add(self, operation: Operation) -> None:
        parts = [
            part._replace(companion=_COMPANIONS.get(parameter, part.companion))
            for parameter, argument in operation.arguments
            for part in self._parts(argument)
        ]
        if len(parts) > _MAX_PARTS:
            raise FormatError("damaged: a weight has too many parts")
        # Of a sparse weight's two outputs, the first is its mask and the second its elements.
        self._by_name |= dict.fromkeys(operation.outputs[-1:], (operation, parts))

    def read_as(self, argument: str | Literal, role: str, position: int) -> Iterator[BlobConstant]:
        for data, dtype, companion in self._parts(argument):
            if isinstance(argument, Literal):
                name, shape = None, argument.type.shape
            else:
                name, shape = graph_name(argument), self._by_name[argument][0].type.shape
            stored_as = _TORCH_NAMES.get(dtype or "", dtype)
            yield BlobConstant(data, companion or role, position, shape or (), stored_as, name)

    def _parts(self, argument: str | Literal) -> list[_Part]:
        if isinstance(argument, str):
            return self._by_name[argument][1] if argument in self._by_name else []
        (dtype, shape), data = argument
        if isinstance(data, InWeightFile):
            return [_Part(self._package.weight(data), dtype)]
        is_weight = data.size and shape and math.prod(shape) >= _LEAST_INLINE
        return [_Part(data, dtype)] if is_weight else []
