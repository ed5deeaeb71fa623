"""Work out which operators compute on integers, although the graph spells them in float."""

import re
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from etdb.ingest.link.quantizers.flow import StageFlow, StageNode, StageValue
from etdb.ingest.link.quantizers.recognition import (
    FUSED_ACTIVATIONS,
    Quantizer,
    is_incidental,
    weight_role,
)
from etdb.ingest.link.quantizers.schemes import DEQUANTIZE, FUSED, QUANTIZE, step_of

_WIDTH = re.compile(r"\d+")

#: The operators whose compiled operations all give floats. A Convert is a quantizer's.
_COMPILED_IN_FLOAT = """
SELECT delegate_id, debug_handle FROM delegate JOIN backend_op ON delegate_id = delegate.id
WHERE method_id = :id AND debug_handle IS NOT NULL AND op <> 'Convert'
GROUP BY delegate_id, debug_handle
HAVING MIN(CASE WHEN LOWER(dtype) IN ('fp32', 'fp16', 'bf16') THEN 1 ELSE 0 END) = 1
"""
_KERNELS_ON_INTEGERS = """
SELECT link.operator_id
FROM instruction JOIN instruction_operator AS link ON link.instruction_id = instruction.id
JOIN instruction_tensor AS used ON used.instruction_id = instruction.id
JOIN program_tensor ON program_tensor.id = used.program_tensor_id
WHERE instruction.method_id = :id AND kind = 'kernel' AND is_written
    AND dtype IN ('int8', 'uint8', 'int16', 'uint16')
    AND kernel NOT LIKE '%quantize_per_%' AND kernel NOT LIKE '%quantize_affine%'
"""
#: The delegates whose weights were all dequantized while they were compiled.
_WITH_FLOAT_WEIGHTS = """
SELECT delegate_id FROM byte_use WHERE method_id = :id AND role = 'filter' GROUP BY delegate_id
HAVING MIN(CASE WHEN dtype LIKE '%float%' THEN 1 ELSE 0 END) = 1
"""
_PROGRAM = "SELECT program_id FROM method WHERE id = :id AND program_id IS NOT NULL"


class Lowering:
    """What a method's program shows of whether dequantize nodes were fused into their readers."""

    def __init__(self, connection: sa.Connection, method_id: int) -> None:
        def rows(query: str) -> list[tuple[int, ...]]:
            return list(map(tuple, connection.execute(sa.text(query), {"id": method_id})))

        self._in_float = set(rows(_COMPILED_IN_FLOAT))
        self._on_integers = {operator_id for (operator_id,) in rows(_KERNELS_ON_INTEGERS)}
        self.with_float_weights = {delegate_id for (delegate_id,) in rows(_WITH_FLOAT_WEIGHTS)}
        self._has_program = bool(rows(_PROGRAM))

    def fuses(
        self, node: StageNode, operands: Sequence[StageValue], is_dynamic: bool
    ) -> bool | None:
        """Return whether `node` reads these dequantized values as integers; None if unknown.

        A stage that is not linked says how the model was quantized, so there it always does.
        """
        if node.is_delegated is None:
            return True
        if not node.is_delegated:
            return node.id in self._on_integers if self._has_program else None
        producers = (value.source().producer for value in operands)
        if any(
            each and each.is_delegated is not None and not each.is_delegated for each in producers
        ):
            return False
        return is_dynamic or (node.delegate_id, node.debug_handle) not in self._in_float


class Precisions:
    def __init__(self, quantizers: Sequence[Quantizer], lowering: Lowering) -> None:
        self._quantizers = {node: each for each in quantizers for node in each.nodes}
        self._lowering = lowering

    def of(self, flow: StageFlow) -> dict[StageNode, str | None]:
        """Return the precision of each operator for which that is not simply its dtype."""
        found: dict[StageNode, str | None] = {}
        dequantized: set[StageValue] = set()  # With their rearranged copies.
        for node in flow.nodes.values():
            step = step_of(node.op)
            if quantizer := self._quantizers.get(node):
                found[node] = "weight-only " * (step == FUSED) + quantizer.scheme.dtype
                dequantized.update(node.results if step == DEQUANTIZE else ())
            elif any(value in dequantized for _, value in node.inputs):
                dequantized.update(node.results if node.is_layout else ())
                if node not in found and not node.op.startswith("higher_order."):
                    found.update(self._of_operator(node))
        return found

    def _of_operator(self, node: StageNode) -> Iterator[tuple[StageNode, str | None]]:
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
        if weights and node.delegate_id in self._lowering.with_float_weights:
            return
        if not activations:
            yield node, f"weight-only {weights[0]}"
        elif not has_float:
            yield from self._on_integers(node, activations, weights)

    def _on_integers(
        self, node: StageNode, activations: list[tuple[Quantizer, StageValue]], weights: list[str]
    ) -> Iterator[tuple[StageNode, str | None]]:
        scheme = activations[0][0].scheme
        pair = f"a{_width(scheme.dtype)}w{_width(weights[0])}" if weights else scheme.dtype
        after = [] if scheme.is_dynamic else _until_quantized(node)
        if after is None or (scheme.is_dynamic and not weights):
            return
        is_fused = self._lowering.fuses(
            node, [value for _, value in activations], scheme.is_dynamic
        )
        if is_fused is None:
            yield node, None
        if not is_fused:
            return
        if scheme.is_dynamic:
            yield node, f"dynamic {pair}"
            return
        is_mixed = weights and _width(weights[0]) != _width(scheme.dtype)
        yield node, pair if is_mixed else scheme.dtype
        yield from ((other, scheme.dtype) for other in after)
        for quantizer, value in activations:
            while value.producer and value.producer.is_layout:
                yield value.producer, quantizer.scheme.dtype
                value = value.producer.inputs[0][1]


def _until_quantized(node: StageNode) -> list[StageNode] | None:
    """Return the operators between a node and its result's quantizer; None if it has none."""
    between: list[StageNode] = []
    while node.results:
        readers = [reader for reader in node.results[0].readers if not is_incidental(reader)]
        if readers and all(step_of(reader.op) == QUANTIZE for reader in readers):
            return between
        if len(readers) != 1 or not (
            readers[0].is_layout or readers[0].family in FUSED_ACTIVATIONS
        ):
            break
        node = readers[0]
        between.append(node)
    return None


def _width(dtype: str) -> str:
    match = _WIDTH.search(dtype)
    return match[0] if match else dtype
