"""Read the TOSA flatbuffer, of versions 0.80 and 1.x, from a delegate or a .tosa file."""

from typing import NamedTuple

from msgspec import Struct

from etdb.ingest.decoding.flatbuffer import I32, U8, U32, Table, root_table
from etdb.ingest.decoding.span import FormatError, Span

# The names of the operators and of the types, in the order of their numbers, which 1.0 changed.
_SINCE_1_0 = (
    """
    UNKNOWN ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D FFT2D MATMUL MAX_POOL2D RFFT2D
    TRANSPOSE_CONV2D CLAMP ERF SIGMOID TANH ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_OR
    BITWISE_XOR INTDIV LOGICAL_AND LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT LOGICAL_OR LOGICAL_XOR
    MAXIMUM MINIMUM MUL POW SUB TABLE ABS BITWISE_NOT CEIL CLZ COS EXP FLOOR LOG LOGICAL_NOT
    NEGATE RECIPROCAL RSQRT SIN SELECT EQUAL GREATER GREATER_EQUAL REDUCE_ALL REDUCE_ANY
    REDUCE_MAX REDUCE_MIN REDUCE_PRODUCT REDUCE_SUM CONCAT PAD RESHAPE REVERSE SLICE TILE
    TRANSPOSE GATHER SCATTER RESIZE CAST RESCALE CONST IDENTITY CUSTOM COND_IF WHILE_LOOP
    VARIABLE VARIABLE_WRITE VARIABLE_READ CONST_SHAPE MATMUL_T_BLOCK_SCALED
    CAST_FROM_BLOCK_SCALED CAST_TO_BLOCK_SCALED DIM CONCAT_SHAPE ADD_SHAPE SUB_SHAPE MUL_SHAPE
    SLICE_SHAPE EXP2_SHAPE LOG2_CEIL_SHAPE LOG2_FLOOR_SHAPE MAX_SHAPE MIN_SHAPE MOD_SHAPE
    DIV_CEIL_SHAPE DIV_FLOOR_SHAPE ASSERT_EQUAL_SHAPE CONV2D_BLOCK_SCALED MAX_POOL2D_ADAPTIVE
    AVG_POOL2D_ADAPTIVE RESHAPE_BLOCK_SCALED ROW_GATHER_BLOCK_SCALED
    """,
    """
    UNKNOWN BOOL INT4 INT8 INT16 INT32 INT48 FP32 FP16 BF16 SHAPE FP8E4M3 FP8E5M2 FP6E2M3
    FP6E3M2 FP4E2M1 FP8UE8M0 INT64 MXINT8
    """,
)
_IN_0_80 = (
    """
    UNKNOWN ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D FULLY_CONNECTED MATMUL MAX_POOL2D
    TRANSPOSE_CONV2D CLAMP RESERVED SIGMOID TANH ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND
    BITWISE_OR BITWISE_XOR INTDIV LOGICAL_AND LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT LOGICAL_OR
    LOGICAL_XOR MAXIMUM MINIMUM MUL POW SUB TABLE ABS BITWISE_NOT CEIL CLZ EXP FLOOR LOG
    LOGICAL_NOT NEGATE RECIPROCAL RSQRT SELECT EQUAL GREATER GREATER_EQUAL REDUCE_ANY REDUCE_ALL
    REDUCE_MAX REDUCE_MIN REDUCE_PRODUCT REDUCE_SUM CONCAT PAD RESHAPE REVERSE SLICE TILE
    TRANSPOSE GATHER SCATTER RESIZE CAST RESCALE CONST IDENTITY CUSTOM COND_IF WHILE_LOOP FFT2D
    RFFT2D ERF DIM
    """,
    """
    UNKNOWN BOOL UINT8 INT4 INT8 INT16 INT32 INT48 FP32 UINT16 FP16 BF16 SHAPE
    """,
)


class TosaTensor(NamedTuple):
    name: str
    dtype: str | None = None  # TOSA's name, such as "INT8". None for a shape operand.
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
        """The operators of every block, in the file's order."""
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
    ops, dtypes = map(str.split, _SINCE_1_0 if major >= 1 else _IN_0_80)
    blocks = [_read_block(b, ops, dtypes) for region in root.tables(1) for b in region.tables(1)]
    if not blocks:
        raise FormatError("damaged: a TOSA graph without a block of operators")
    blocks.sort(key=lambda block: block.name != "main")
    return Tosa(f"{major}.{minor}", blocks)


def _name_of(names: list[str], number: int) -> str:
    return names[number] if number < len(names) else f"unknown({number})"


def _read_block(block: Table, ops: list[str], dtypes: list[str]) -> TosaBlock:
    declared = {}
    for tensor in block.tables(2):
        name, is_unranked = tensor.string(0), tensor.integer(5, U8)
        shape = None if is_unranked else tensor.integers(1, I32)
        declared[name] = TosaTensor(name, _name_of(dtypes, tensor.integer(2, U32)), shape)

    def tensors(table: Table, slot: int) -> tuple[TosaTensor, ...]:
        return tuple(declared.get(name) or TosaTensor(name) for name in table.strings(slot))

    def read_operator(operator: Table) -> TosaOperator:
        op = _name_of(ops, operator.integer(0, U32))
        location = operator.table(5)
        text = location.string(0) if location else ""
        attribute = operator.table(2) if op in _CONTROL_FLOW else None
        calls = (attribute.string(0), attribute.string(1)) if attribute else ()
        return TosaOperator(op, tensors(operator, 3), tensors(operator, 4), text or None, calls)

    operators = [read_operator(operator) for operator in block.tables(1)]
    return TosaBlock(block.string(0), operators, tensors(block, 3), tensors(block, 4))
