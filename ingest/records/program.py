"""An ExecuTorch program, and the test sets that a bundle adds to one."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct, field

from etdb.ingest.decoding.span import Span, Tensor
from etdb.values.dtypes import Scalar


class Instruction(Struct):
    kind: str  # kernel, delegate, move, jump, free or unknown
    kernel: str | None = None  # "aten::add.out"; without the dot if there is no overload.
    delegate: int | None = None  # An index into `Method.delegates`.
    jump_target: int | None = None
    #: Indices of the tensors that it reads and writes, in argument order, with lists flattened.
    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    #: A kernel's arguments and then its result, as indices of values of any kind.
    arguments: tuple[int, ...] = ()
    #: The tensors by whose types a build selects the kernel: those arguments, and a list's first.
    key_tensors: tuple[int, ...] = ()


class ProgramTensor(Struct):
    """A tensor in a method's table of values."""

    dtype: str
    shape: tuple[int, ...]  # The upper bound, if it is dynamic.
    is_dynamic: bool = False
    dim_order: tuple[int, ...] = ()
    qualified_name: str | None = None
    arena: int | None = None  # With `arena_offset`, set if the memory plan places it.
    arena_offset: int | None = None
    data: Span | None = None  # A constant's bytes, or a mutable tensor's initial ones.
    is_external: bool = False  # Its bytes are in a .ptd, under `qualified_name`.
    dtype_number: int = -1  # The dtype, as the file numbers it.


class BackendOp(NamedTuple):
    """An operation in a delegate's blob, named as the backend names it."""

    op: str
    debug_handle: int | None = None
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    is_bounded: bool = False  # It clamps its output, as after a fused activation.
    inputs: tuple[int, ...] = ()  # The positions of the operations whose results it reads.
    output_name: str | None = None  # Of its first result, if the blob names it.

    @classmethod
    def of_row(cls, row: Any) -> "BackendOp":
        """Read a row of `backend_op`."""
        shape = None if row.shape is None else tuple(json.loads(row.shape))
        inputs = tuple(json.loads(row.input_positions)) if row.input_positions else ()
        return cls(
            row.op, row.debug_handle, row.dtype, shape, row.is_bounded, inputs, row.output_name
        )


class BlobConstant(NamedTuple):
    """A constant that an operation in a delegate's blob reads."""

    data: Span | str  # Its bytes in the blob, or the key of named data.
    role: str  # filter, bias, operand, or one of `COMPANION_ROLES`.
    op_position: int | None  # None if no operation that etdb knows reads it.
    shape: tuple[int, ...]  # Of the tensor that it is or scales, in the backend's layout.
    dtype: str | None = None  # Of its stored elements, such as int4.
    name: str | None = None  # Often that of the graph's input from which it was made.


class Delegate(Struct):
    backend: str
    blob: Span
    compile_specs: list[tuple[str, bytes]] = field(default_factory=list)
    #: The program's, since a blob may only refer to a model that several methods share.
    named_data: Mapping[str, Span] = {}


class Method(Struct):
    name: str
    instructions: list[Instruction]  # A position in this list is the runtime's instruction id.
    tensors: dict[int, ProgramTensor]  # By index in the table of values.
    delegates: list[Delegate]
    inputs: list[int]  # Indices of values; those that are not tensors are in `scalar_types`.
    outputs: list[int]
    scalar_types: dict[int, str]  # "int", "float", "bool", "str", "none", "list" or "unknown".
    arena_sizes: list[int]  # By memory id. Entry 0 is reserved.
    scalars: dict[int, Scalar] = field(default_factory=dict)  # The values of those that have one.
    tap_count: int = 0  # Its last outputs, which `etdb.tap` added.


class Program(Struct):
    methods: list[Method]
    data: Span  # The whole .pte.
    header: Span
    tables: Span  # The flatbuffer, which includes the header and the inline data.
    inline_data: list[Span]  # The constants and blobs that are not in segments.
    named_data: dict[str, Span]


class TestCase(Struct):
    method: str
    position: int
    inputs: list[Tensor | Scalar]
    expected_outputs: list[Tensor | Scalar]


class Attachment(Struct):
    method: str | None  # None for the program's own.
    key: str
    value: Scalar | bytes


class Bundle(Struct):
    program: Program
    cases: list[TestCase]
    attachments: list[Attachment] = field(default_factory=list)


class DataEntry(Struct):
    name: str  # A weight's qualified name, or a backend's key.
    span: Span  # Its bytes as the file has them.
    tensor: Tensor | None = None  # Set if the file gives it a type and shape.


class DataFile(Struct):
    """A .ptd, which holds weights outside the program."""

    entries: list[DataEntry]
    data: Span  # The whole file.
    header: Span
    tables: Span  # The flatbuffer, which includes the header.
