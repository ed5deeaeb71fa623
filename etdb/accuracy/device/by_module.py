"""Compare recordings whose operators differ, by the outputs of their modules."""

import json
from collections import defaultdict

from msgspec.structs import replace

from etdb.accuracy.compare.comparison import compare_snapshots
from etdb.accuracy.compare.pairs import Pairs
from etdb.accuracy.compare.results import CAUSE, REGION, Divergence, StepResult
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device import values
from etdb.accuracy.device.evidence import GraphEvidence
from etdb.accuracy.device.flow import without_conversions
from etdb.accuracy.device.method import DeviceMethod
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.queries.catalog.logged import Key, LoggedIteration
from etdb.store.labels import module_label
from etdb.store.rows import Row
from etdb.timing.events import source_line
from etdb.values.snapshots import CallNode, CallValue, Snapshot


def of_device(method: DeviceMethod, iteration: LoggedIteration) -> Snapshot:
    """Make a snapshot with a node per module, with values if all its outputs were logged."""
    root = CallNode(iteration.method, "root")
    graph, logged = method.graph, iteration.outputs_by_key()
    assert graph is not None
    for path, returned in _module_outputs(graph).items():
        last = graph.operators[returned[-1].operator_id]
        node = CallNode(module_label(path), "module", root, module=path, op=last.op)
        node.source, node.code = source_line(last.file, last.line), last.code
        keys = [_logged_form(graph, logged, value.id, path) for value in returned]
        outputs = [
            key and _dequantized(method, graph, logged[key], key[0] == value.id)
            for key, value in zip(keys, returned, strict=True)
        ]
        if all(outputs):
            for n, output in enumerate(filter(None, outputs)):
                node.values.append(replace(output, name=f"{node.name}.output.{n}"))
        root.children.append(node)
    nodes = list(root.children)
    return Snapshot(iteration.number, None, root, nodes, iteration.id, iteration.method)


def of_capture(snapshot: Snapshot) -> Snapshot:
    """Reduce a capture to its modules' outputs, named as `of_device` names them."""
    root = CallNode(snapshot.root.name, "root")
    by_path: dict[str, CallNode] = {}
    for old in (*snapshot.nodes, snapshot.root):
        outputs = [value for value in old.values if value.role == "output"]
        if old.kind in ("module", "root") and not old.is_backward and outputs:
            name = module_label(old.module)
            node = by_path.setdefault(
                old.module,
                replace(old, name=name, kind="module", parent=root, children=[], values=[]),
            )
            node.values += [
                replace(v, name=f"{name}.output.{n}")
                for n, v in enumerate(outputs, len(node.values))
            ]
    root.children = list(by_path.values())
    return replace(snapshot, root=root, nodes=list(root.children))


def compare_modules(
    target: Snapshot,
    reference: Snapshot,
    tolerance: Tolerance,
    method: DeviceMethod,
    iteration: LoggedIteration,
) -> StepResult:
    """Compare by module. One side's `method` says what lies between the compared outputs."""
    result = compare_snapshots(target, reference, _pair(target, reference), tolerance)
    result.is_tapped = bool(method.tap_count)
    assert method.graph is not None
    returned = _module_outputs(method.graph)
    ids = {
        value: row.id
        for node in result.nodes
        if node.reference
        for value, row in zip(node.outputs, returned[node.target.module], strict=True)
    }
    for node in (node for node in result.nodes if node.reference and not node.target.module):
        for value in node.outputs:  # The model's own outputs vouch for their conversions too.
            key = _logged_form(method.graph, iteration.outputs_by_key(), ids[value], "")
            ids[value] = key[0] if key else ids[value]
    evidence = GraphEvidence(method, iteration, result, ids)
    result.coverage = evidence.coverage("no module's output that was compared depends on them")
    found = result.divergence
    if found and found.kind in (CAUSE, REGION):
        result.divergence = _locate(found, evidence, result)
    return result


def _locate(found: Divergence, evidence: GraphEvidence, result: StepResult) -> Divergence:
    """Blame the module only if no other ran since the last values that agree."""
    operators = evidence.suspects(found.node)
    modules = {op.module for op in without_conversions(operators)}
    rows = [node for node in result.nodes if node is found.node or node.target.module in modules]
    region = evidence.region(operators, rows)
    if len(region.layers) > 1 or modules != {found.node.target.module}:
        advice = f"for each build, {evidence.how_to_divide(operators)}"
        region = replace(region, advice=f"{advice}; then log the values and compare again")
        why = "it is the first compared output that they lead to"
        return replace(found, kind=REGION, region=region, origin="unknown", explanation=why)
    if found.growth:
        return found
    why = "the outputs of the modules that feed it agree, or only drift"
    return replace(found, kind=CAUSE, region=None, explanation=why)


def _pair(target: Snapshot, reference: Snapshot) -> Pairs:
    """Pair modules by path if their outputs' shapes match, and drop nodes that have no values."""
    folded = _folded(target, reference) | _folded(reference, target)
    by_path = {node.module: node for node in reference.nodes}
    pairs = Pairs(
        (node, by_path[node.module])
        for node in target.nodes
        if node.values
        and node.module in by_path
        and node.module not in folded
        and [v.shape for v in node.values] == [v.shape for v in by_path[node.module].values]
    )
    for snapshot in (target, reference):
        snapshot.nodes = snapshot.root.children = [node for node in snapshot.nodes if node.values]
    return pairs


def _folded(whole: Snapshot, other: Snapshot) -> set[str]:
    """Return the modules whose output changed as quantization folded a batch norm into them."""
    present = {node.module for node in other.nodes}
    return {
        before.module
        for before, node in zip(whole.nodes, whole.nodes[1:], strict=False)
        if "batchnorm" in (node.op or "").lower().replace("_", "") and node.module not in present
    }


def _is_conversion(graph: StoredGraph, operator_id: int | None) -> bool:
    return operator_id is not None and "quantize_per_" in graph.operators[operator_id].op


def _module_outputs(graph: StoredGraph) -> dict[str, list[Row]]:
    """Return the values that leave each module, in order of completion. Quantizing is ignored."""
    readers: dict[int, set[str | None]] = defaultdict(set)
    for output in graph.top_level("output"):
        if output.output_role in (None, "user_output"):
            readers[_before_conversions(graph, output.returned_id)].add(None)
    for operator_id, reads in graph.reads.items():
        for value_id in () if _is_conversion(graph, operator_id) else reads:
            readers[_before_conversions(graph, value_id)].add(graph.operators[operator_id].module)
    returned: dict[str, list[Row]] = defaultdict(list)
    for value in graph.top_level("result"):
        parts = graph.operators[value.operator_id].module.split(".")
        for path in dict.fromkeys(".".join(parts[:length]) for length in range(len(parts), -1, -1)):
            inside = f"{path}." if path else ""
            if value.shape and any(
                r is None or not f"{r}.".startswith(inside) for r in readers[value.id]
            ):
                returned[path].append(value)
    return dict(sorted(returned.items(), key=lambda item: (item[1][-1].id, -len(item[0]))))


def _before_conversions(graph: StoredGraph, value_id: int) -> int:
    while value_id in graph.values:
        producer = graph.values[value_id].operator_id
        if not (_is_conversion(graph, producer) and graph.reads[producer]):
            break
        value_id = graph.reads[producer][0]
    return value_id


def _logged_form(
    graph: StoredGraph, logged: dict[Key, Row], value_id: int, module: str
) -> Key | None:
    """Find a value among those logged, before or after it was quantized or dequantized.

    A module's output is taken as early as possible, and the model's as the caller gets it.
    """
    keys = (key for key in (logged if module else reversed(logged)) if not key[1])
    return next((key for key in keys if _before_conversions(graph, key[0]) == value_id), None)


def _dequantized(
    method: DeviceMethod, graph: StoredGraph, row: Row, is_unconverted: bool
) -> CallValue | None:
    """Return the logged value, dequantized if it is in its quantized form."""
    if is_unconverted or "float" in row.dtype:
        return values.stored(method.arrays, row)
    arguments = json.loads(graph.operators[graph.values[row.graph_value_id].operator_id].arguments)
    scale, zero = arguments.get("scale"), arguments.get("zero_point")
    if isinstance(scale, int | float) and isinstance(zero, int):
        return values.dequantized(method.arrays, row, scale, zero)
    return None
