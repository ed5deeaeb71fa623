"""Compare a device's run call by call, and tie a difference to the layers behind it."""

from collections.abc import Sequence

from msgspec.structs import replace

from etdb.accuracy.compare.cause import RERUN
from etdb.accuracy.compare.overflow import overflow_level
from etdb.accuracy.compare.results import CAUSE, REGION, Divergence, Region, StepResult
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device.evidence import LOG_MORE, GraphEvidence, layer_name, layers
from etdb.accuracy.device.flow import without_conversions
from etdb.accuracy.device.method import OUTPUTS, DeviceMethod, Site
from etdb.accuracy.device.pairing import compare_sites
from etdb.accuracy.device.taps import as_one_layer
from etdb.ingest.records import kernels
from etdb.queries.catalog.logged import LoggedIteration
from etdb.store.labels import common_module
from etdb.store.names import listed
from etdb.store.rows import Row
from etdb.timing.events import source_line
from etdb.values.snapshots import Snapshot

_CONSTANTS = ("scalar_tensor", "full", "full_like")
_RECORD = "load the model's ETRecord, which says what it holds"


def compare_logged(
    method: DeviceMethod,
    iteration: LoggedIteration,
    sites: Sequence[Site],
    reference: Snapshot,
    tolerance: Tolerance,
) -> StepResult:
    """Compare what the device logged with a reference that has a node for each site."""
    result = compare_sites(method.as_logged(iteration, sites), reference, tolerance)
    result.is_tapped = bool(method.tap_count)
    for site, node in zip(sites, result.nodes, strict=True):
        if node.overflow and site.op and kernels.op_family(site.op) in _CONSTANTS:
            node.overflow = node.reference_overflow = None  # Such as the -inf of a mask.
        elif (node.overflow or node.reference_overflow) and not method.has_all_inputs(site):
            node.overflow = overflow_level(node.target, has_all_inputs=False)
            if node.reference:
                node.reference_overflow = overflow_level(node.reference, has_all_inputs=False)
    return result


def site_evidence(
    method: DeviceMethod, iteration: LoggedIteration, sites: Sequence[Site], result: StepResult
) -> GraphEvidence | None:
    """Tie results that have a node for each site to the graph, if there is one."""
    ids = {
        value: operand.key[0]
        for site, node in zip(sites, result.nodes, strict=True)
        for operand, value in zip(site.outputs, node.outputs, strict=True)
        if operand.key
    }
    return GraphEvidence(method, iteration, result, ids) if method.graph else None


def locate(
    evidence: GraphEvidence | None,
    sites: Sequence[Site],
    result: StepResult,
    is_forced: bool = False,
) -> Sequence[Row]:
    """Make the divergence a cause if only one layer can have made it, and otherwise a region.

    Return the operators that can have made it.
    """
    found = result.divergence
    if found is None or found.kind not in (CAUSE, REGION):
        return ()
    site = sites[result.nodes.index(found.node)]
    operators = (evidence.suspects(found.node, is_forced) if evidence else ()) or site.operators
    if not (evidence and operators):
        if site.is_delegate or site.name == OUTPUTS:
            place = f"inside {site.name}" if site.is_delegate else "somewhere in the model"
            advice = (
                _RECORD if site.is_delegate else f"{LOG_MORE}, with the model's ETRecord loaded"
            )
            region = Region(place, [], None, [found.node], advice)
            result.divergence = replace(found, kind=REGION, region=region)
        return ()
    ids = {op.id for op in operators}
    rows = [
        node
        for each, node in zip(sites, result.nodes, strict=True)
        if node is found.node or any(op.id in ids for op in each.operators)
    ]
    region = evidence.region(operators, rows)
    own, fused = (
        as_one_layer(operators) if result.is_tapped else (without_conversions(operators), [])
    )
    writes = [op for op in own if evidence.is_unlogged_write(op) and not holds(site, op)]
    own = [op for op in own if op not in writes] or own
    is_alone = len(layers(own)) == 1 and holds(site, own[-1]) and _are_beside(own[-1], writes)
    if is_alone and found.growth is None and found.origin != "inputs":
        found = blame_layer(found, site, own, evidence.method, fused)
        result.divergence = _with_writes(found, own[-1], writes) if writes else found
    else:
        if is_alone and found.growth:  # There is nothing more to log or to split.
            region = replace(region, advice=RERUN)
        result.divergence = replace(found, kind=REGION, region=region)
    return operators


def _are_beside(reader: Row, writes: Sequence[Row]) -> bool:
    """Return whether the writes are in the reader's module, or in the one that it is a part of."""
    parent, _, name = reader.module.rpartition(".")
    shared = common_module(op.module for op in (reader, *writes))
    return shared == reader.module or (bool(parent) and shared == parent and not name.isdigit())


def _with_writes(found: Divergence, reader: Row, writes: Sequence[Row]) -> Divergence:
    """Widen a cause to the layer that also updates the cache, as the two cannot be told apart."""
    found.node.target.module = module = common_module(op.module for op in (reader, *writes))
    names = listed(list(dict.fromkeys(op.wrapped_op.removesuffix(".default") for op in writes)))
    why = (
        f"{found.explanation}. The fault is in {reader.op.removesuffix('.default')} or in the "
        f"{names} before it, whose writes the runtime does not log"
    )
    return replace(found, explanation=why, layer=module or None)


def holds(site: Site, operator: Row) -> bool:
    return any(own.id == operator.id for own in site.operators)


def blame_layer(
    found: Divergence,
    site: Site,
    operators: Sequence[Row],
    method: DeviceMethod,
    fused: Sequence[Row] = (),
) -> Divergence:
    """Name one layer as the cause. A delegate's row takes that layer's module and source."""
    first, node = operators[0], found.node.target
    if not (site.is_delegate or site.is_segment):
        return replace(found, kind=CAUSE, region=None)
    node.module = first.module
    if len({op.source_id for op in operators}) == 1:
        node.source, node.code = source_line(first.file, first.line), first.code
    layer = layer_name(first)
    if others := [name for name in layers(fused) if name != layer]:
        layer += f" (fused with {' and '.join(others)})"
    delegate = method.delegate_name(first) if site.is_segment else site.name
    return replace(found, kind=CAUSE, region=None, layer=layer, delegate=delegate)
