"""Work out which operators compute on integers, although the graph spells them in float."""

import re
from collections.abc import Iterator, Sequence

from etdb.ingest.link.quantizers.flow import Flow, Node, Value
from etdb.ingest.link.quantizers.recognition import Quantizer, is_incidental, weight_role
from etdb.ingest.link.quantizers.schemes import FUSED, QUANTIZE, step_of

#: Backends fuse these into the operator before them, so no quantizer comes in between.
_FUSED_ACTIVATIONS = {"relu", "relu6", "hardtanh", "clamp", "hardsigmoid"}
_WIDTH = re.compile(r"\d+")

#: A delegate, and a debug handle.
Compiled = tuple[int | None, int | None]


class Precisions:
    def __init__(self, quantizers: Sequence[Quantizer], in_float: set[Compiled]) -> None:
        """`in_float` holds the operators that a delegate's blob shows to be float."""
        self._quantizers = {node: each for each in quantizers for node in each.nodes}
        self._in_float = in_float

    def of(self, flow: Flow) -> dict[Node, str]:
        """Return the precision of each operator for which that is not simply its dtype."""
        found = {}
        for node in flow.nodes.values():
            if quantizer := self._quantizers.get(node):
                prefix = "weight-only " if step_of(node.op) == FUSED else ""
                found[node] = prefix + quantizer.scheme.dtype
            elif node not in found and not node.op.startswith("higher_order."):
                found.update(self._of_operator(node))
        return found

    def _of_operator(self, node: Node) -> Iterator[tuple[Node, str]]:
        """Yield an operator's precision, and that of the neighbours that are fused into it."""
        activations, weights, has_float = [], [], False
        for argument, value in node.inputs:
            source = value.source()
            if not value.is_float or argument == "bias":
                continue
            quantizer = self._quantizers.get(source.producer) if source.producer else None
            if quantizer is None or (source.producer and step_of(source.producer.op) == FUSED):
                has_float = has_float or not source.is_constant or argument in ("weight", "mat2")
            elif not quantizer.is_weight or weight_role(node, value) == "constant":
                activations.append((quantizer, value))
            elif weight_role(node, value) == "weight":
                weights.append(quantizer.scheme.dtype)
        if not (activations or weights) or is_incidental(node):
            return
        if not activations:
            yield node, f"weight-only {weights[0]}"
        elif not has_float and all(_is_fused(value, node) for _, value in activations):
            yield from self._on_integers(node, activations, weights)

    def _on_integers(
        self, node: Node, activations: list[tuple[Quantizer, Value]], weights: list[str]
    ) -> Iterator[tuple[Node, str]]:
        scheme = activations[0][0].scheme
        pair = f"a{_width(scheme.dtype)}w{_width(weights[0])}" if weights else scheme.dtype
        if scheme.is_dynamic:
            if weights:
                yield node, f"dynamic {pair}"
            return
        after = _until_quantized(node)
        if after is None or (node.delegate_id, node.debug_handle) in self._in_float:
            return
        is_mixed = weights and _width(weights[0]) != _width(scheme.dtype)
        yield node, pair if is_mixed else scheme.dtype
        yield from ((other, scheme.dtype) for other in after)
        for quantizer, value in activations:
            while value.producer and value.producer.is_layout:
                yield value.producer, quantizer.scheme.dtype
                value = value.producer.inputs[0][1]


def _is_fused(value: Value, reader: Node) -> bool:
    """Return whether the dequantize node before `reader` may have been compiled into it."""
    dequantize = value.source().producer
    if dequantize is None or reader.is_delegated is None:
        return True
    return bool(reader.is_delegated) and dequantize.is_delegated not in (False, 0)


def _until_quantized(node: Node) -> list[Node] | None:
    """Return the operators between a node and its result's quantizer; None if it has none."""
    between: list[Node] = []
    while node.results:
        readers = [reader for reader in node.results[0].readers if not is_incidental(reader)]
        if readers and all(step_of(reader.op) == QUANTIZE for reader in readers):
            return between
        if len(readers) != 1 or not (
            readers[0].is_layout or readers[0].family in _FUSED_ACTIVATIONS
        ):
            break
        node = readers[0]
        between.append(node)
    return None


def _width(dtype: str) -> str:
    match = _WIDTH.search(dtype)
    return match[0] if match else dtype
