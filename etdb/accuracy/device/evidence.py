"""Whether a comparison itself shows that both sides had the same inputs, where no file says."""

from __future__ import annotations

from collections.abc import Sequence

from etdb.accuracy.compare.results import AGREES, DIFFERS, Result
from etdb.accuracy.device.method import Site
from etdb.accuracy.device.stored_graph import StoredGraph


def shows_same_inputs(graph: StoredGraph | None, sites: Sequence[Site], result: Result) -> bool:
    """True if every input that the first difference depends on has led to agreement before it."""
    depends = _dependencies(graph) if graph else {}
    confirmed: set[int] = set()
    for site, node in zip(sites, result.nodes, strict=True):
        for slot, value in zip(site.outputs, node.outputs, strict=False):
            inputs = depends.get(slot.key[0], set()) if slot.key else set()
            if value.verdict == DIFFERS:
                return bool(confirmed) and inputs <= confirmed
            most, least = value.target.statistics[:2]
            # A mask, a shape or a constant would agree on many inputs.
            if value.verdict == AGREES and value.target.dtype != "bool" and most != least:
                confirmed |= inputs
    return bool(confirmed)


def _dependencies(graph: StoredGraph) -> dict[int, set[int]]:
    """For each value of the top graph, the tensor inputs that it is computed from."""
    depends = {v.id: {v.id} for v in graph.of_the_root("input") if v.shape is not None}
    for value in graph.of_the_root("result"):
        reads = graph.reads[value.operator_id] if value.shape is not None else []
        depends[value.id] = set().union(*(depends.get(id_, ()) for id_ in reads))
    return depends
