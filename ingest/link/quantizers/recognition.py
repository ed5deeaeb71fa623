"""Group a stage's quantize, dequantize and choose_qparams nodes by the tensor that they concern."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct, field

from etdb.ingest.link.quantizers.flow import StageFlow, StageNode, StageValue
from etdb.ingest.link.quantizers.schemes import (
    CHOOSE,
    DEQUANTIZE,
    FUSED,
    QUANTIZE,
    Scheme,
    read_scheme,
    scales_of,
    step_of,
)

#: Prefixes of the families that write into a buffer, as a KV cache's update does.
_CACHE_UPDATES = (
    "update_cache",
    "auto_functionalized",
    "index_put",
    "index_copy",
    "copy",
    "slice_scatter",
)
#: Backends fuse these into the operator before them, so no quantizer comes in between.
FUSED_ACTIVATIONS = {"relu", "relu6", "hardtanh", "clamp", "hardsigmoid"}
#: The arguments that take a layer's weight or bias, before and after decomposition.
_ROLES = {"weight": "weight", "mat2": "weight", "bias": "bias"}


class Quantizer(Struct, eq=False):
    scheme: Scheme
    value: StageValue  # The float value that is quantized, or else the integers.
    nodes: list[StageNode] = field(default_factory=list)
    cache: StageValue | None = None  # The buffer that keeps its integers.

    @property
    def is_weight(self) -> bool:
        return self.cache is None and self.origin.source().is_constant

    @property
    def origin(self) -> StageValue:
        """The value as it was before any earlier quantizer rounded it."""
        value = self.value
        while (
            (node := value.producer) and step_of(node.op) in (QUANTIZE, DEQUANTIZE) and node.inputs
        ):
            value = node.inputs[0][1]
        return value

    def uses(self) -> list[tuple[StageNode, StageValue]]:
        """Return the operators that compute with it, each with the value that it reads."""
        found = [use for node in self.nodes for use in uses_of(node)]
        return sorted(found, key=lambda use: use[0].id)


def uses_of(node: StageNode) -> Iterator[tuple[StageNode, StageValue]]:
    """Yield the operators that compute with the result of a quantizer's node."""
    if step_of(node.op) == FUSED:
        yield node, node.input("weight") or node.inputs[0][1]
    elif step_of(node.op) != CHOOSE and node.results:
        for reader, value in node.results[0].uses(_passes_on):
            if step_of(reader.op) != CHOOSE and not is_incidental(reader):
                yield reader, value


def _passes_on(node: StageNode) -> bool:
    return node.is_layout or step_of(node.op) in (QUANTIZE, DEQUANTIZE)


def is_incidental(reader: StageNode) -> bool:
    """Return whether an operator looks only at a tensor's sizes or type."""
    return reader.family.startswith(("sym_", "_assert"))


def weight_role(reader: StageNode, value: StageValue) -> str:
    """Return what a stored tensor is to the operator that reads it."""
    argument = next(name for name, other in reader.inputs if other is value)
    if reader.family == "addmm" and argument == "self":
        return "bias"
    is_product = reader.family in ("matmul", "mm", "bmm")
    return _ROLES.get(argument, "weight" if is_product else "constant")


def find_quantizers(flow: StageFlow) -> list[Quantizer]:
    """Return a quantizer for each tensor of integers, in the order of their first nodes."""
    found: list[Quantizer] = []
    by_integers: dict[StageValue, Quantizer] = {}
    taken: set[StageNode] = set()  # The nodes that choose scales. Several quantizers may share one.
    for node in flow.nodes.values():
        step = step_of(node.op)
        if step in (None, CHOOSE) or not node.inputs or not node.results:
            continue
        operand = node.input("weight") or node.inputs[0][1]
        integers = node.results[0] if step == QUANTIZE else operand.source()
        cache = _cache_of(node) if step == QUANTIZE else None
        if (quantizer := by_integers.get(cache[0] if cache else integers)) is None:
            scheme = read_scheme(node, integers if step == QUANTIZE else operand)
            quantizer = Quantizer(scheme, operand if step == QUANTIZE else integers)
            found.append(quantizer)
        by_integers[integers] = quantizer
        if cache:
            quantizer.cache = cache[0]
            by_integers.update(dict.fromkeys(cache, quantizer))
        chooser = (scales := scales_of(node)) and scales.source().producer
        if chooser and step_of(chooser.op) == CHOOSE and chooser not in taken:
            taken.add(chooser)
            quantizer.nodes.append(chooser)
        quantizer.nodes.append(node)
    return found


def _cache_of(quantize: StageNode) -> list[StageValue] | None:
    """Return the buffer that a node's integers are written to, and then its updated values."""
    dtype = quantize.results[0].dtype
    for reader, _ in quantize.results[0].uses(lambda node: node.is_layout):
        if reader.family.startswith(_CACHE_UPDATES):
            for buffer in (value.source() for _, value in reader.inputs):
                if buffer.kind == "buffer" and buffer.dtype == dtype:
                    return [buffer, *(value for value in reader.results if value.dtype == dtype)]
    return None
