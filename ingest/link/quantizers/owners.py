"""Decide which layer a quantizer, and each of its nodes, belongs to.

A backend fuses `dequantize → operator → quantize` into one kernel. So a dequantize node serves the
operator that reads it, and a quantize node the one that it follows. Only neighbours are consulted,
never a node's own module, since that is overwritten with the result.
"""

from collections.abc import Sequence
from typing import NamedTuple

from etdb.ingest.link.quantizers.flow import StageFlow, StageNode
from etdb.ingest.link.quantizers.recognition import (
    FUSED_ACTIVATIONS,
    Quantizer,
    is_incidental,
    uses_of,
)
from etdb.ingest.link.quantizers.schemes import DEQUANTIZE, FUSED, step_of
from etdb.store.labels import common_module

#: Prefixes of the families that are quantized together with the activation function after them.
_LAYERS = ("conv", "linear", "addmm", "mm")


class Owner(NamedTuple):
    operator: StageNode | None
    graph_id: int  # Of the module.


def owner_of(flow: StageFlow, quantizer: Quantizer) -> Owner:
    readers = [reader for reader, _ in quantizer.uses()]
    producer = None if quantizer.is_weight else _layer_of(quantizer.origin.producer)
    if quantizer.cache:
        producer = None  # Its first reader is the cache's update.
    elif readers and quantizer.scheme.is_dynamic:
        return _shared_by(flow, readers)
    if operator := producer or next(iter(readers), None):
        return Owner(operator, operator.graph_id)
    return Owner(None, quantizer.nodes[0].scope_id)


def served_by(flow: StageFlow, node: StageNode, quantizer: Quantizer, owner: Owner) -> Owner:
    """Return the operator and the module that one of a quantizer's nodes serves."""
    if step_of(node.op) == FUSED:
        return Owner(node, node.graph_id)
    if step_of(node.op) != DEQUANTIZE:
        return owner
    # A change of an activation's layout is a layer's own step, and may be all that it does.
    direct = node.results[0].readers if not quantizer.is_weight else ()
    readers = [
        reader
        for reader in direct
        if step_of(reader.op) in (None, FUSED) and not is_incidental(reader)
    ] or [reader for reader, _ in uses_of(node)]
    return _shared_by(flow, readers) if readers else owner


def _layer_of(producer: StageNode | None) -> StageNode | None:
    """Return the layer in `relu(self.conv(x))`, where the activation has no module of its own."""
    if producer is None or producer.family not in FUSED_ACTIVATIONS or not producer.inputs:
        return producer
    value = producer.inputs[0][1]
    layer = value.source().producer
    if layer is None or len(value.readers) > 1 or not layer.family.startswith(_LAYERS):
        return producer
    return layer if common_module((layer.module, producer.module)) == producer.module else producer


def _shared_by(flow: StageFlow, readers: Sequence[StageNode]) -> Owner:
    """Return the innermost module that holds all the readers. Failing one, return the first's."""
    first = readers[0]
    graphs = {reader.graph_id for reader in readers}
    if len(graphs) > 1:
        levels = zip(*map(flow.around, graphs), strict=False)
        shared = [level[0] for level in levels if len(set(level)) == 1][-1]
        if flow.graphs[shared].module:
            return Owner(first, shared)
    return Owner(first, first.graph_id)
