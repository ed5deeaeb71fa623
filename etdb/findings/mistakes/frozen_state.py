"""A buffer that quantization folded into a constant, although the model updates it in place."""

import re
from collections.abc import Iterator

from etdb.accuracy.device.flow import is_conversion
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.findings.finding import Finding, Stake, details
from etdb.findings.mistakes.facts import ExportedMethod, inside, located
from etdb.ingest.records.kernels import op_family
from etdb.store import schema as s
from etdb.store.rows import Row

#: How `torch_fn` ends for a call such as `add_`.
_IN_PLACE = re.compile(r"\.([a-z]\w*[a-z]_)$")
#: A local tensor that starts as a constant is folded too, and rightly, so the line must say `self`.
_ON_ATTRIBUTE = re.compile(r"\bself\.[\w.]+(_\(|\s*[-+*/]=)")
#: How `convert_pt2e` names what it has folded.
_FOLDED = "_frozen_param"


def frozen_state(method: ExportedMethod) -> Iterator[Finding]:
    in_place = s.operator_text.c.torch_fn.endswith("_", autoescape=True)
    updates = [
        (operator, call[1])
        for operator in method.operators_where(in_place)
        if (call := _IN_PLACE.search(operator.torch_fn or ""))
        and _ON_ATTRIBUTE.search(operator.code or "")
        and method.graph
        and _changes_constant(method.graph, operator, call[1])
    ]
    for operator, name in updates[:1]:
        yield Finding(
            "lost_state",
            f"Quantization turned the buffer that {name} changes{inside([operator])} into a "
            f"constant, so each call of {method.name} starts from what calibration left in it.",
            method.name,
            **located(operator),
            amount=len(updates),
            unit="buffers",
            details=details("graph", method.overview.model),
            fix="Compute the new value apart, and store it with `buffer.copy_(new)`, which "
            "`convert_pt2e` does not fold.",
            stake=Stake.WRONG_OUTPUT,
        )


def _changes_constant(graph: StoredGraph, operator: Row, call: str) -> bool:
    # An operator that lowering added, such as a cast, has the call's `torch_fn` too.
    if op_family(operator.op) != call.removesuffix("_") or not graph.reads[operator.id]:
        return False
    producer = graph.operators.get(graph.values[graph.reads[operator.id][0]].operator_id)
    reads = graph.reads[producer.id][:1] if producer and is_conversion(producer) else []
    return any(_FOLDED in (graph.values[id_].qualified_name or "") for id_ in reads)
