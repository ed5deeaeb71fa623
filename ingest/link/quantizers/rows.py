"""Write the quantizers of a method's stages, and what follows from them for operators."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from etdb.ingest.link.quantizers.flow import StageFlow
from etdb.ingest.link.quantizers.names import WeightNames
from etdb.ingest.link.quantizers.owners import Owner, owner_of, served_by
from etdb.ingest.link.quantizers.precision import Lowering, Precisions
from etdb.ingest.link.quantizers.recognition import Quantizer, find_quantizers, weight_role
from etdb.ingest.records.weight_names import is_generated, plain_name
from etdb.store import schema as s
from etdb.store.writer import Writer


def write_quantizers(writer: Writer, method_id: int, stage_ids: Sequence[int]) -> None:
    writer.delete(s.quantizer, s.quantizer.c.stage_id.in_(stage_ids))
    flows = {stage_id: StageFlow(writer.connection, stage_id) for stage_id in stage_ids}
    names = WeightNames(flows.values())
    lowering = Lowering(writer.connection, method_id)
    for stage_id, flow in flows.items():
        quantizers = find_quantizers(flow)
        _write_stage(writer, stage_id, flow, quantizers, names)
        precisions = Precisions(quantizers, lowering).of(flow).items()
        writer.update_many(s.operator, ({"id": op.id, "precision": p} for op, p in precisions))


def _write_stage(
    writer: Writer, stage_id: int, flow: StageFlow, quantizers: list[Quantizer], names: WeightNames
) -> None:
    members, moved = [], []
    results: list[dict[str, int]] = []
    for quantizer in quantizers:
        owner = owner_of(flow, quantizer)
        columns = asdict(quantizer.scheme) | _identity(flow, quantizer, owner, names)
        if quantizer.cache:
            columns["element_count"] = quantizer.cache.element_count
        quantizer_id = writer.add(s.quantizer, stage_id=stage_id, **columns)
        for node in quantizer.nodes:
            operator, served = served_by(flow, node, quantizer, owner)
            # The nodes that conversion adds at a graph's inputs and outputs have no source line.
            source_id = node.source_id or (operator and operator.source_id)
            members.append({"id": node.id, "quantizer_id": quantizer_id, "source_id": source_id})
            # A node stays in its branch or delegate, even if the layer is outside that.
            graph_id = served if _scope_of(flow, served) == node.scope_id else node.scope_id
            module = flow.graphs[served].module
            if (graph_id, module) != (node.graph_id, node.module):
                moved.append({"id": node.id, "graph_id": graph_id, "module": module})
                results += ({"id": value.id, "graph_id": graph_id} for value in node.results)
        results += (
            {"id": id_, "graph_id": owner.graph_id} for id_ in _unplaced(flow, quantizer, owner)
        )
    writer.update_many(s.operator, members)
    writer.update_many(s.operator, moved)
    writer.update_many(s.value, results)


def _unplaced(flow: StageFlow, quantizer: Quantizer, owner: Owner) -> list[int]:
    """Return the quantizer's stored tensors whose own names do not put them in a module."""
    scheme = quantizer.scheme
    ids = (
        quantizer.is_weight and quantizer.origin.source().id,
        scheme.scales_id,
        scheme.zero_points_id,
    )
    stored = (flow.values[id_] for id_ in ids if id_)
    return [
        value.id
        for value in stored
        if (name := value.qualified_name) and (is_generated(name) or plain_name(name) != name)
        if value.scope_id == _scope_of(flow, owner.graph_id)
    ]


def _scope_of(flow: StageFlow, graph_id: int) -> int:
    while flow.graphs[graph_id].kind == "module":
        graph_id = flow.graphs[graph_id].parent_id
    return graph_id


def _identity(
    flow: StageFlow, quantizer: Quantizer, owner: Owner, names: WeightNames
) -> dict[str, Any]:
    """Return the columns that say which tensor is quantized, and whose it is."""
    origin = quantizer.origin
    if quantizer.is_weight:
        uses = quantizer.uses()
        role = weight_role(*uses[0]) if uses else "constant"
        name = names.name_of(flow, quantizer, owner.operator, role)
    elif cache := quantizer.cache:
        role, name = "cache", cache.qualified_name or cache.name
    elif origin.producer:
        role, name = "result", origin.producer.name
    else:
        role, name = "input", origin.qualified_name or origin.name
    return {
        "kind": "weight" if quantizer.is_weight else "activation",
        "role": role,
        "name": name,
        "module": flow.graphs[owner.graph_id].module,
        "operator_id": owner.operator and owner.operator.id,
        "value_id": quantizer.value.id,
    }
