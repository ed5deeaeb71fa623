"""Read a quantizer's type, granularity and scales from the arguments of one of its operators."""

import math
import re
from functools import cache
from typing import Any

from msgspec import Struct

from etdb.ingest.link.quantizers.flow import StageNode, StageValue

QUANTIZE, DEQUANTIZE, CHOOSE, FUSED = "quantize", "dequantize", "choose", "fused"

_STEPS = {
    QUANTIZE: re.compile(r"quantize_(per_|affine)"),
    DEQUANTIZE: re.compile(r"dequantize_(per_|affine)"),
    CHOOSE: re.compile(r"_?choose_qparams"),
    # These read a quantized weight and its scales, and compute with them.
    FUSED: re.compile(r"embedding_(byte|[24]bit)\.|mixed_(mm|linear)\."),
}
_PACKED_BITS = {"embedding_4bit": 4, "embedding_2bit": 2}
_INTEGER_TYPE = re.compile(r"q?(u?)int(\d+)")


@cache
def step_of(op: str) -> str | None:
    """Return the part that an operator plays in a quantizer, whichever library it is from."""
    name = op.partition(".")[2]
    return next((step for step, pattern in _STEPS.items() if pattern.match(name)), None)


class Scheme(Struct):
    """How integers stand for real numbers. The fields are columns of `quantizer`."""

    dtype: str
    quant_min: int | None
    quant_max: int | None
    element_count: int | None
    granularity: str = "tensor"
    axis: int | None = None
    group_size: int | None = None
    is_dynamic: bool = False
    scale: float | None = None
    min_scale: float | None = None
    zero_point: int | None = None
    scales_id: int | None = None
    zero_points_id: int | None = None


def scales_of(node: StageNode) -> StageValue | None:
    return node.input("scale", "scales", "weight_scales")


def read_scheme(node: StageNode, integers: StageValue) -> Scheme:
    """Return the scheme with which `node` writes or reads `integers`."""
    arguments = {name.removeprefix("weight_"): item for name, item in node.arguments().items()}
    bits = _PACKED_BITS.get(node.family)
    per_byte = 8 // bits if bits else 1
    low, high = (_integer(node, arguments, name) for name in ("quant_min", "quant_max"))
    scheme = Scheme(
        *_type_and_range(f"int{bits}" if bits else integers.dtype or "unknown", low, high),
        element_count=_storable(integers.element_count and integers.element_count * per_byte),
    )
    _set_granularity(scheme, node, arguments, integers, per_byte)
    _set_scales(scheme, node, arguments)
    return scheme


def _integer(node: StageNode, arguments: dict[str, Any], name: str) -> int | None:
    """Return an argument that is an integer, or a stored tensor that repeats one."""
    if (value := node.input(name)) is not None:
        return _only_element(value.source())
    return arguments[name] if type(arguments.get(name)) is int else None


def _only_element(value: StageValue) -> int | None:
    if not value.is_constant or value.low is None or value.low != value.high:
        return None
    return _storable(int(value.low)) if value.low.is_integer() else None


def _storable(number: int | None) -> int | None:
    """Return the number, unless a damaged graph has made it too large for a column."""
    return number if number is not None and abs(number) < 2**63 else None


def _type_and_range(
    stored: str, low: int | None, high: int | None
) -> tuple[str, int | None, int | None]:
    if not (match := _INTEGER_TYPE.fullmatch(stored)):
        return stored, None, None  # Such as float8.
    if low is None or high is None or high <= low:  # Some exporters pass 0 for both.
        bits = min(int(match[2]), 32)
        low, high = (0, 2**bits - 1) if match[1] else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    if low >= 0:
        return f"uint{high.bit_length()}", low, high
    return f"int{max(high, -low - 1).bit_length() + 1}", low, high


def _set_granularity(
    scheme: Scheme, node: StageNode, arguments: dict[str, Any], integers: StageValue, per_byte: int
) -> None:
    family, shape = node.family, integers.shape
    if family.endswith("per_token"):
        scheme.granularity = "token"
    elif family.endswith("per_channel"):
        axis = _integer(node, arguments, "axis")
        scheme.granularity = "channel"
        scheme.axis = axis % len(shape) if axis is not None and shape else axis
    elif family.endswith("per_channel_group"):
        _set_block(scheme, [*[1] * (len(shape) - 1), arguments.get("group_size")], integers)
    elif isinstance(block := arguments.get("block_size"), list):
        _set_block(scheme, block, integers)
    elif step_of(node.op) == FUSED:
        scheme.granularity, scheme.axis = "channel", 0
        scales = scales_of(node)
        groups = scales.shape[1] if scales and len(scales.shape) == len(shape) == 2 else 1
        if isinstance(groups, int) and groups > 1 and isinstance(shape[1], int):
            scheme.granularity, scheme.axis = "group", 1
            scheme.group_size = _storable(shape[1] * per_byte // groups)


def _set_block(scheme: Scheme, block: list[Any], integers: StageValue) -> None:
    """Set the granularity from the sizes of the block that shares a scale."""
    shape = integers.shape
    if len(block) != len(shape):
        return
    # A block whose size is symbolic spans its axis.
    pairs = enumerate(zip(block, shape, strict=True))
    divided = [axis for axis, (part, size) in pairs if isinstance(part, int) and part != size]
    is_by_row = len(shape) > 1 and block[:-1] == [1] * (len(shape) - 1)
    if is_by_row and len(shape) - 1 not in divided and not integers.source().is_constant:
        scheme.granularity = "token"
    elif len(divided) == 1 and block[divided[0]] == 1:
        scheme.granularity, scheme.axis = "channel", divided[0]
    elif divided:
        scheme.granularity = "group"
        scheme.axis = max(divided, key=lambda axis: (block[axis], axis))
        if all(isinstance(part, int) for part in block):
            scheme.group_size = _storable(math.prod(block))


def _set_scales(scheme: Scheme, node: StageNode, arguments: dict[str, Any]) -> None:
    if (scales := scales_of(node)) is None:
        if type(scale := arguments.get("scale")) in (int, float):
            scheme.scale = scheme.min_scale = scale
    elif (stored := scales.source()) is node.inputs[0][1].source():
        return  # One parameter holds the integers and the scales, and its parts are not stored.
    elif stored.is_constant:
        scheme.scale, scheme.min_scale, scheme.scales_id = stored.high, stored.low, stored.id
    elif stored.producer is None or stored.producer.inputs:
        scheme.is_dynamic = True
        return
    if (zeros := node.input("zero_point", "zero_points", "weight_zero_points")) is None:
        scheme.zero_point = _integer(node, arguments, "zero_point") or 0
    elif (stored := zeros.source()).is_constant:
        scheme.zero_point, scheme.zero_points_id = _only_element(stored), stored.id
