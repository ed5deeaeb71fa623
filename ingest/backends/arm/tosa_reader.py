"""Read the TOSA flatbuffer, of versions 0.80 and 1.x, from a delegate or a .tosa file."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct

from etdb.ingest.backends.arm.tosa_names import IN_0_80, SINCE_1_0
from etdb.ingest.decoding.flatbuffer import I32, U8, U32, Table, root_table
from etdb.ingest.decoding.span import FormatError, Span


class TosaTensor(NamedTuple):
    name: str
    dtype: str | None = None  # In TOSA's words, as "INT8". None for a shape, which is no tensor.
    shape: tuple[int, ...] | None = None


class TosaOperator(NamedTuple):
    op: str  # As "CONV2D".
    inputs: tuple[TosaTensor, ...]
    outputs: tuple[TosaTensor, ...]
    location: str | None = None  # Free text. ExecuTorch's debug mode TOSA puts JSON here.
    calls: tuple[str, ...] = ()  # The blocks that a COND_IF or a WHILE_LOOP runs.


class TosaBlock(Struct):
    name: str
    operators: list[TosaOperator]
    inputs: tuple[TosaTensor, ...]
    outputs: tuple[TosaTensor, ...]


class Tosa(Struct):
    version: str  # As "1.0".
    blocks: list[TosaBlock]  # The main one first.

    @property
    def operators(self) -> list[TosaOperator]:
        """Those of every block, in the file's order."""
        return [operator for block in self.blocks for operator in block.operators]


_CONTROL_FLOW = ("COND_IF", "WHILE_LOOP")


def read_tosa(span: Span) -> Tosa:
    if span.read(4, 4) != b"TOSA":
        raise FormatError("it is not a TOSA graph")
    root = root_table(span)
    version = root.required(0, "its version")
    major, minor = version.integer(0, I32, -1), version.integer(1, I32, -1)
    if major < 1 and minor != 80:
        raise FormatError(f"TOSA {major}.{minor}, where etdb reads 0.80, and 1.0 onwards")
    numbering = SINCE_1_0 if major >= 1 else IN_0_80
    ops, dtypes = numbering.ops.split(), numbering.dtypes.split()
    blocks = [_read_block(b, ops, dtypes) for region in root.tables(1) for b in region.tables(1)]
    if not blocks:
        raise FormatError("damaged: a TOSA graph without a block of operators")
    blocks.sort(key=lambda block: block.name != "main")
    return Tosa(f"{major}.{minor}", blocks)


def _named(names: list[str], number: int) -> str:
    return names[number] if number < len(names) else f"unknown({number})"


def _read_block(block: Table, ops: list[str], dtypes: list[str]) -> TosaBlock:
    declared = {}
    for tensor in block.tables(2):
        name, is_unranked = tensor.string(0), tensor.integer(5, U8)
        shape = None if is_unranked else tensor.integers(1, I32)
        declared[name] = TosaTensor(name, _named(dtypes, tensor.integer(2, U32)), shape)

    def tensors(table: Table, slot: int) -> tuple[TosaTensor, ...]:
        return tuple(declared.get(name) or TosaTensor(name) for name in table.strings(slot))

    def read_operator(operator: Table) -> TosaOperator:
        op = _named(ops, operator.integer(0, U32))
        location = operator.table(5)
        text = location.string(0) if location else ""
        attribute = operator.table(2) if op in _CONTROL_FLOW else None
        calls = (attribute.string(0), attribute.string(1)) if attribute else ()
        return TosaOperator(op, tensors(operator, 3), tensors(operator, 4), text or None, calls)

    operators = [read_operator(operator) for operator in block.tables(1)]
    return TosaBlock(block.string(0), operators, tensors(block, 3), tensors(block, 4))
