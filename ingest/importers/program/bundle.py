"""Read bundled programs, BP04 to BP08: a .pte with test cases and, in BP04, attachments."""

from typing import NamedTuple

from etdb.ingest.decoding.flatbuffer import F64, I8, I32, I64, U8, Table, pick, root_table
from etdb.ingest.decoding.layout import flatbuffer_dtype, strided_tensor, strides_of
from etdb.ingest.decoding.span import FormatError, Span, Tensor
from etdb.ingest.importers.program.reader import read_program
from etdb.ingest.records.program import Attachment, Bundle, Program, TestCase
from etdb.values.dtypes import Scalar


class _BundleFields(NamedTuple):
    """The field numbers that differ between versions. None marks a field that a version lacks."""

    suites: int
    program: int
    cases: int
    method_name: int | None = None
    attachments: int | None = None  # The same field in the root and in a suite.


_NAMED = _BundleFields(suites=1, program=2, cases=1, method_name=0)
_LAYOUTS = {
    b"BP04": _BundleFields(suites=2, program=3, cases=0, attachments=1),
    b"BP05": _BundleFields(suites=1, program=2, cases=0),
    b"BP06": _NAMED,
    b"BP07": _NAMED,
    b"BP08": _NAMED,
}

# What the tags of the two unions mean. Note that they differ over bool and double.
_VALUE_KINDS = {1: "tensor", 2: "int", 3: "bool", 4: "double"}
_ATTACHMENT_KINDS = {1: "bytes", 2: "int", 3: "double", 4: "bool", 5: "string"}


def read_bundle(span: Span) -> Bundle:
    layout = _LAYOUTS.get(span.read(4, 4))
    if layout is None:
        raise FormatError("cut short or not a bundled program of a known version (BP04 to BP08)")
    root = root_table(span)
    embedded = root.blob(layout.program)
    try:
        program = read_program(embedded)
    except FormatError as error:
        raise FormatError(f"the program inside it is unreadable: {error}") from error

    bundle = Bundle(program, [], _read_attachments(root, layout, None))
    case_counts = {method.name: 0 for method in program.methods}
    for position, suite in enumerate(root.tables(layout.suites)):
        method = _method_of(suite, position, layout, program)
        if method not in case_counts:
            raise FormatError(f"it has tests for the method {method!r}, which its program lacks")
        for case in suite.tables(layout.cases):
            inputs, outputs = _read_values(case, 0), _read_values(case, 1)
            bundle.cases.append(TestCase(method, case_counts[method], inputs, outputs))
            case_counts[method] += 1
        bundle.attachments += _read_attachments(suite, layout, method)
    return bundle


def _method_of(suite: Table, position: int, layout: _BundleFields, program: Program) -> str:
    name = "" if layout.method_name is None else suite.string(layout.method_name)
    return name or pick(program.methods, position, "method").name


def _read_values(case: Table, field: int) -> list[Tensor | Scalar]:
    values: list[Tensor | Scalar] = []
    for value in case.tables(field):
        kind, body = _read_union(value, _VALUE_KINDS, "a test value")
        values.append(_read_tensor(body) if kind == "tensor" else _read_scalar(kind, body))
    return values


def _read_attachments(owner: Table, layout: _BundleFields, method: str | None) -> list[Attachment]:
    if layout.attachments is None:
        return []
    attachments = []
    for entry in owner.tables(layout.attachments):
        union = entry.required(1, "an attachment's value")
        kind, body = _read_union(union, _ATTACHMENT_KINDS, "an attachment's value")
        value = body.blob(0).read() if kind == "bytes" else _read_scalar(kind, body)
        attachments.append(Attachment(method, entry.string(0), value))
    return attachments


def _read_union(table: Table, kinds: dict[int, str], what: str) -> tuple[str, Table]:
    tag, body = table.union(0, what)
    if tag not in kinds:
        raise FormatError(f"damaged, or newer than etdb: {what} is of unknown kind {tag}")
    return kinds[tag], body


def _read_scalar(kind: str, body: Table) -> Scalar:
    if kind == "int":
        return body.integer(0, I64)
    if kind == "bool":
        return body.integer(0, U8) != 0
    return body.real(0, F64) if kind == "double" else body.string(0)


def _read_tensor(table: Table) -> Tensor:
    shape = table.integers(1, I32)
    strides = strides_of(shape, table.integers(3, U8))
    return strided_tensor(table.blob(2), flatbuffer_dtype(table.integer(0, I8)), shape, strides)
