"""Read ExecuTorch programs: .pte files of every release."""

import math
import struct
from collections.abc import Iterable

from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.flatbuffer import (
    F64,
    I8,
    I32,
    I64,
    U8,
    U32,
    U64,
    Budget,
    Table,
    pick,
    root_table,
)
from etdb.ingest.decoding.layout import checked_shape, flatbuffer_dtype
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.program.dataflow import kernel_dataflow, settle_delegate_calls
from etdb.ingest.records.program import Delegate, Instruction, Method, Program, ProgramTensor
from etdb.ingest.records.taps import count_taps
from etdb.values.dtypes import Scalar, item_size

#: The budget that a compile spec costs beyond its text, and the extra that any program gets.
_SPEC_BYTES, _SPARE_SPEC_BYTES = 64, 1 << 20
_HEADER = struct.Struct("<8x4sIQQ")  # Magic, length, flatbuffer size, segment base.
_HEADER_LENGTH_WITH_TOTAL = 32

# The tags of a value and of an instruction.
_NONE, _INT, _BOOL, _DOUBLE, _TENSOR, _STRING = range(1, 7)
_INT_LIST, _DOUBLE_LIST, _BOOL_LIST, _TENSOR_LIST, _OPTIONAL_TENSOR_LIST = range(7, 12)
_KERNEL, _DELEGATE, _MOVE, _JUMP, _FREE = range(1, 6)

_SCALAR_TYPES = {_NONE: "none", _INT: "int", _BOOL: "bool", _DOUBLE: "float", _STRING: "str"}
_PLAIN_LISTS = {_INT_LIST: I64, _DOUBLE_LIST: I64, _BOOL_LIST: I8}  # Read only for their extent.
_EXTERNAL = 1


def read_program(span: Span) -> Program:
    """Read the tables. Constants and blobs are located, and must lie in `span`, but not read."""
    if span.read(4, 4) != b"ET12":
        raise FormatError("cut short or not an ExecuTorch program: it lacks the identifier ET12")
    tables, segment_data = _split(span)
    root = root_table(tables)
    storage = _ProgramData(root, segment_data)
    methods = [_read_method(plan, storage) for plan in root.tables(1)]
    named_data = storage.named_data
    if len({method.name for method in methods}) < len(methods):
        raise FormatError("damaged: two methods have the same name")
    _check_sharing(methods, named_data.values(), span.size)
    header = read_header(tables, b"eh00")
    return Program(methods, span, header, tables, storage.inline_data, named_data)


def _check_sharing(methods: list[Method], named: Iterable[Span], size: int) -> None:
    allowance = Allowance(size)
    constants = (t.data for method in methods for t in method.tensors.values() if t.data)
    for data in (*named, *constants):
        allowance.use(data)
    specs = Budget(size + _SPARE_SPEC_BYTES)
    for method in methods:  # A blob and its specs are read again for each call of it.
        for instruction in method.instructions:
            if instruction.delegate is not None:
                called = method.delegates[instruction.delegate]
                allowance.use(called.blob)
                specs.spend(sum(_SPEC_BYTES + len(k) + len(v) for k, v in called.compile_specs))


def read_header(tables: Span, magic: bytes) -> Span:
    """Return the header: root offset, identifier and, if `magic` follows, the extended header."""
    length = int.from_bytes(tables.read(12, 4), "little") if tables.read(8, 4) == magic else 0
    return tables.part(0, min(8 + length, tables.size))


def _split(span: Span) -> tuple[Span, Span]:
    """Return the flatbuffer, and the bytes from which segment offsets count."""
    if span.read(8, 4) != b"eh00":
        return span, span.part(0, 0)
    header = span.part(0, _HEADER.size, "the header").read()
    _, length, size, base = _HEADER.unpack(header)
    tables = span.part(0, size, "the program's description")
    if not base:
        return tables, span.part(0, 0)
    if length >= _HEADER_LENGTH_WITH_TOTAL:
        total = int.from_bytes(span.read(_HEADER.size, 8), "little")
        span.part(base, total, "the program's data")
    base = min(base, span.size)  # If every segment is empty, nothing pads the file up to them.
    return tables, span.part(base, span.size - base)


class _ProgramData:
    """Finds a program's data, in its segments or in vectors inside the flatbuffer."""

    def __init__(self, root: Table, segment_data: Span) -> None:
        self._inline_constants = [buffer.blob(0) for buffer in root.tables(2)]
        self._inline_blobs = [buffer.blob(0) for buffer in root.tables(3)]
        self.inline_data = self._inline_constants + self._inline_blobs
        self._segments = [read_segment(table, segment_data) for table in root.tables(4)]
        constants = root.table(5)
        self._constants = _read_offsets(constants) if constants else (0, ())
        self._mutable = [_read_offsets(table) for table in root.tables(6)]
        self.named_data = {
            entry.string(0): self.segment(entry.integer(1, U32)) for entry in root.tables(7)
        }

    def segment(self, index: int) -> Span:
        return pick(self._segments, index, "segment")

    def blob(self, reference: Table) -> Span:
        spans = pick([self._inline_blobs, self._segments], reference.integer(0, I8), "location")
        return pick(spans, reference.integer(1, U32), "delegate blob")

    def constant(self, index: int, size: int) -> Span:
        segment, offsets = self._constants
        if not offsets:
            return pick(self._inline_constants, index, "constant").part(0, size, "a constant")
        return self.segment(segment).part(pick(offsets, index, "constant"), size, "a constant")

    def initial_value(self, group: int, index: int, size: int) -> Span:
        segment, offsets = pick(self._mutable, group, "mutable segment")
        offset = pick(offsets, index, "initial value")
        return self.segment(segment).part(offset, size, "an initial value")


def read_segment(table: Table, segment_data: Span) -> Span:
    size = table.integer(1, U64)
    return segment_data.part(table.integer(0, U64) if size else 0, size, "a segment")


def _read_offsets(table: Table) -> tuple[int, tuple[int, ...]]:
    """Return a segment's index, and where each tensor starts in it."""
    return table.integer(0, U32), table.integers(1, U64)


class _Values:
    """A method's table of values."""

    def __init__(self, plan: Table, storage: _ProgramData) -> None:
        self.tensors: dict[int, ProgramTensor] = {}
        self.scalar_types: dict[int, str] = {}
        self.scalars: dict[int, Scalar] = {}
        self._budget = plan.budget
        self._lists: dict[int, tuple[int, ...]] = {}
        values = plan.tables(2)
        self._indices = range(len(values))
        for index, value in enumerate(values):
            tag, body = value.union(0, "a value")
            if tag == _TENSOR:
                self.tensors[index] = _read_tensor(body, storage)
            else:
                self._add_other(index, tag, body)
        for index, items in self._lists.items():
            present = self.checked(tuple(item for item in items if item != -1))
            self._lists[index] = tuple(item for item in present if item in self.tensors)

    def _add_other(self, index: int, tag: int, body: Table) -> None:
        self.scalar_types[index] = _SCALAR_TYPES.get(tag, "list")
        if tag in (_TENSOR_LIST, _OPTIONAL_TENSOR_LIST):
            self._lists[index] = body.integers(0, I32)
        elif tag in _PLAIN_LISTS:
            body.integers(0, _PLAIN_LISTS[tag])
        elif tag == _STRING:
            self.scalars[index] = body.string(0)
        elif tag == _INT:
            self.scalars[index] = body.integer(0, I64)
        elif tag == _BOOL:
            self.scalars[index] = bool(body.integer(0, U8))
        elif tag == _DOUBLE:
            self.scalars[index] = body.real(0, F64)
        elif not tag:
            raise FormatError("damaged: a value is of no kind")
        elif tag not in _SCALAR_TYPES:
            self.scalar_types[index] = "unknown"

    def checked(self, indices: tuple[int, ...]) -> tuple[int, ...]:
        for index in indices:
            if index not in self._indices:
                pick(self._indices, index, "value")  # It raises.
        return indices

    def tensors_in(self, *indices: int) -> tuple[int, ...]:
        """Return the tensors among some values, with lists flattened."""
        found: list[int] = []
        for index in self.checked(indices):
            if index in self.tensors:
                found.append(index)
            elif index in self._lists:
                self._budget.spend(4 * len(self._lists[index]))
                found += self._lists[index]
        return tuple(found)


def _read_tensor(table: Table, storage: _ProgramData) -> ProgramTensor:
    dtype_number = table.integer(0, I8)
    dtype = flatbuffer_dtype(dtype_number)
    shape = checked_shape(table.integers(2, I32))
    tensor = ProgramTensor(dtype, shape, is_dynamic=table.integer(8, I8) != 0)
    tensor.dtype_number, tensor.dim_order = dtype_number, table.integers(3, U8)
    if allocation := table.table(6):
        tensor.arena = allocation.integer(0, U32)
        tensor.arena_offset = allocation.integer(1, U32) | allocation.integer(2, U32) << 32
    if extra := table.table(9):
        tensor.qualified_name = extra.string(1) or None
        tensor.is_external = extra.integer(2, I8) == _EXTERNAL

    data_index = table.integer(5, U32)
    width = item_size(dtype)
    if data_index and not tensor.is_external and width is not None:
        size = math.prod(shape) * width
        if allocation:
            group = extra.integer(0, U64) if extra else 0
            tensor.data = storage.initial_value(group, data_index, size)
        else:
            tensor.data = storage.constant(data_index, size)
    return tensor


def _read_method(plan: Table, storage: _ProgramData) -> Method:
    values = _Values(plan, storage)
    method = Method(
        name=plan.string(0),
        instructions=[],
        tensors=values.tensors,
        delegates=[_read_delegate(table, storage) for table in plan.tables(7)],
        inputs=list(values.checked(plan.integers(3, I32))),
        outputs=list(values.checked(plan.integers(4, I32))),
        scalar_types=values.scalar_types,
        arena_sizes=list(plan.integers(8, I64)),
        scalars=values.scalars,
    )
    _check_arenas(method)
    if containers := plan.table(1):
        containers.string(0)  # Unused, but read to detect a truncated file.
        method.tap_count = count_taps(containers.string(1))
    _read_chains(plan, method, values)
    return method


def _check_arenas(method: Method) -> None:
    if any(size < 0 for size in method.arena_sizes[1:]):
        raise FormatError("damaged: a memory arena has a negative size")
    for tensor in method.tensors.values():
        if tensor.arena is not None:
            pick(method.arena_sizes, tensor.arena, "memory arena")
        if (tensor.arena_offset or 0) >= 1 << 62:
            raise FormatError("damaged: a tensor is planned at an impossible address")


def _read_delegate(table: Table, storage: _ProgramData) -> Delegate:
    blob = storage.blob(table.required(1, "a delegate's data"))
    specs = [(spec.string(0), spec.blob(1).read()) for spec in table.tables(2)]
    return Delegate(table.string(0), blob, specs, storage.named_data)


def _read_chains(plan: Table, method: Method, values: _Values) -> None:
    kernels = [_kernel_name(operator) for operator in plan.tables(6)]
    delegate_arguments = {}
    for chain in plan.tables(5):
        steps = chain.tables(2)
        first = len(method.instructions)
        targets = range(first, first + len(steps) + 1)  # A jump may go to the chain's end.
        for position, step in enumerate(steps, first):
            tag, call = step.union(0, "an instruction")
            if tag == _KERNEL:
                instruction = _read_kernel_call(call, kernels, values)
            elif tag == _DELEGATE:
                delegate = pick(range(len(method.delegates)), call.integer(0, I32), "delegate")
                arguments = delegate_arguments[position] = call.integers(1, I32)
                reads = values.tensors_in(*arguments)
                instruction = Instruction("delegate", delegate=delegate, reads=reads)
            else:
                instruction = _read_control(tag, call, targets, values)
            method.instructions.append(instruction)
    settle_delegate_calls(method, delegate_arguments)


def _kernel_name(operator: Table) -> str:
    name, overload = operator.string(0), operator.string(1)
    return f"{name}.{overload}" if overload else name


def _read_kernel_call(call: Table, kernels: list[str], values: _Values) -> Instruction:
    kernel = pick(kernels, call.integer(0, I32), "operator")
    call.budget.spend(len(kernel))  # Each instruction will be stored with the name in full.
    indices = call.integers(1, I32)
    known = values.tensors
    tensors = [(index,) if index in known else values.tensors_in(index) for index in indices]
    step = Instruction("kernel", kernel=kernel, arguments=indices)
    step.reads, step.writes = kernel_dataflow(kernel, tensors)
    step.key_tensors = tuple([argument[0] for argument in tensors if argument])
    return step


def _read_control(tag: int, call: Table, targets: range, values: _Values) -> Instruction:
    if not tag:
        raise FormatError("damaged: an instruction is of no kind")
    if tag not in (_MOVE, _JUMP, _FREE):
        return Instruction("unknown")
    subject = values.tensors_in(call.integer(0, I32))
    if tag == _MOVE:
        return Instruction("move", reads=subject, writes=values.tensors_in(call.integer(1, I32)))
    if tag == _JUMP:
        target = pick(targets, call.integer(1, I32), "instruction")
        return Instruction("jump", jump_target=target, reads=subject)
    return Instruction("free")
