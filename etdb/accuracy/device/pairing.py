"""Compare two snapshots whose nodes are the same call sites, in the same order."""

from collections.abc import Sequence

from msgspec.structs import replace

from etdb.accuracy.compare.comparison import compare_snapshots
from etdb.accuracy.compare.pairs import Pairs
from etdb.accuracy.compare.results import AGREES, DIFFERS, StepResult
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device.method import Site
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.values.snapshots import Snapshot


def compare_sites(target: Snapshot, reference: Snapshot, tolerance: Tolerance) -> StepResult:
    """Compare node by node, skipping the values that the reference lacks."""
    pairs = Pairs()
    for node, partner in zip(target.nodes, reference.nodes, strict=True):
        names = {value.name for value in partner.values}
        if any(value.role == "output" for value in partner.values):
            for value in (value for value in node.values if value.name not in names):
                partner.values.append(replace(value, is_unread=True))
            pairs.update([(node, partner)])
    reference.nodes = [partner for _, partner in pairs]
    return compare_snapshots(target, reference, pairs, tolerance)


def shows_same_inputs(graph: StoredGraph | None, sites: Sequence[Site], result: StepResult) -> bool:
    """Return whether the comparison itself shows that both sides had the same inputs.

    It does if each input that the first difference depends on led to an agreeing value before it.
    """
    depends = _dependencies(graph) if graph else {}
    confirmed: set[int] = set()
    for site, node in zip(sites, result.nodes, strict=True):
        for operand, value in zip(site.outputs, node.outputs, strict=False):
            inputs = depends.get(operand.key[0], set()) if operand.key else set()
            if value.verdict == DIFFERS:
                return bool(confirmed) and inputs <= confirmed
            maximum, minimum = value.target.statistics[:2]
            # A mask, a shape or a constant would agree on many inputs.
            if value.verdict == AGREES and value.target.dtype != "bool" and maximum != minimum:
                confirmed |= inputs
    return bool(confirmed)


def _dependencies(graph: StoredGraph) -> dict[int, set[int]]:
    """Return, for each value of the top graph, the tensor inputs that it is computed from."""
    depends = {v.id: {v.id} for v in graph.top_level("input") if v.shape is not None}
    for value in graph.top_level("result"):
        reads = graph.reads[value.operator_id] if value.shape is not None else []
        depends[value.id] = set().union(*(depends.get(id_, ()) for id_ in reads))
    return depends
