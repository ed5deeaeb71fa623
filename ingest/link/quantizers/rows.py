"""Write the quantizers of a method's stages, and what follows from them for operators."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from msgspec.structs import asdict

from etdb.ingest.link.quantizers.flow import Flow
from etdb.ingest.link.quantizers.names import WeightNames
from etdb.ingest.link.quantizers.owners import Owner, graph_served, owner_of
from etdb.ingest.link.quantizers.precision import Compiled, Precisions
from etdb.ingest.link.quantizers.recognition import Quantizer, find_quantizers, weight_role
from etdb.store import schema as s
from etdb.store.writer import Writer

#: The operators whose compiled operations all give floats. A Convert is a quantizer's.
_COMPILED_IN_FLOAT = """
SELECT delegate_id, debug_handle FROM delegate JOIN backend_op ON delegate_id = delegate.id
WHERE method_id = :id AND debug_handle IS NOT NULL AND op <> 'Convert'
GROUP BY delegate_id, debug_handle
HAVING MIN(CASE WHEN LOWER(dtype) IN ('fp32', 'fp16', 'bf16') THEN 1 ELSE 0 END) = 1
"""


def write_quantizers(writer: Writer, method_id: int, stage_ids: Sequence[int]) -> None:
    writer.delete(s.quantizer, s.quantizer.c.stage_id.in_(stage_ids))
    flows = {stage_id: Flow(writer.connection, stage_id) for stage_id in stage_ids}
    names = WeightNames(flows.values())
    compiled = writer.connection.execute(sa.text(_COMPILED_IN_FLOAT), {"id": method_id})
    in_float: set[Compiled] = {(delegate_id, handle) for delegate_id, handle in compiled}
    for stage_id, flow in flows.items():
        quantizers = find_quantizers(flow)
        _write_stage(writer, stage_id, flow, quantizers, names)
        precisions = Precisions(quantizers, in_float).of(flow).items()
        writer.update_many(s.operator, ({"id": op.id, "precision": p} for op, p in precisions))


def _write_stage(
    writer: Writer, stage_id: int, flow: Flow, quantizers: list[Quantizer], names: WeightNames
) -> None:
    members, moved, results = [], [], []
    for quantizer in quantizers:
        owner = owner_of(flow, quantizer)
        columns = asdict(quantizer.scheme) | _identity(flow, quantizer, owner, names)
        quantizer_id = writer.add(s.quantizer, stage_id=stage_id, **columns)
        for node in quantizer.nodes:
            members.append({"id": node.id, "quantizer_id": quantizer_id})
            served = graph_served(flow, node, quantizer, owner)
            # A node stays in its branch or delegate, even if the layer is outside that.
            graph_id = served if _scope_of(flow, served) == node.scope_id else node.scope_id
            module = flow.graphs[served].module
            if (graph_id, module) != (node.graph_id, node.module):
                moved.append({"id": node.id, "graph_id": graph_id, "module": module})
                results += ({"id": value.id, "graph_id": graph_id} for value in node.results)
    writer.update_many(s.operator, members)
    writer.update_many(s.operator, moved)
    writer.update_many(s.value, results)


def _scope_of(flow: Flow, graph_id: int) -> int:
    while flow.graphs[graph_id].kind == "module":
        graph_id = flow.graphs[graph_id].parent_id
    return graph_id


def _identity(flow: Flow, quantizer: Quantizer, owner: Owner, names: WeightNames) -> dict[str, Any]:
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
