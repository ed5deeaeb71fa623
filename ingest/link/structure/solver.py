"""Work out which instruction computed each node of one scope.

A debug handle is not enough: the nodes of one decomposed operator share it, and may be spread over
the CPU and several delegates. So each node starts with every instruction that its name and shape
allow. Two rules then take turns to narrow these down: the maps give how many nodes each instruction
took (`matching`), and the graph's edges give their order (`dataflow`).
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from etdb.ingest.link.facts import Step
from etdb.ingest.link.structure import matching
from etdb.ingest.link.structure.dataflow import DataFlow, FlowNode, count_options
from etdb.ingest.link.structure.unmapped import pair_unmapped
from etdb.ingest.records import kernels
from etdb.ingest.records.ops import Op
from etdb.store.rows import grouped

#: In a lowered graph, each delegate call's instruction. They are not among the steps to solve.
Calls = Mapping[Op, Step]

NO_STEP = -1
MAX_ROUNDS = 12
MAX_MATCHED_STEPS = 600  # With more instructions in a group, `matching.feasible` is too slow.
MAX_ORDERED_NODES = 64  # With more nodes in a group, `_apply_order` is too slow.


class NodeGroup(Struct):
    """Nodes that compete for the same instructions."""

    nodes: list[FlowNode]
    capacity: dict[int, int]  # By an instruction's position, how many of the nodes it takes.
    is_arranged: bool = False  # The nodes' `chosen` is a complete assignment, so counts are exact.


def by_handle(
    ops: Sequence[Op], steps: Sequence[Step], calls: Calls, all_handles: set[int | None]
) -> list[NodeGroup]:
    """Solve a scope whose instructions are in a record's maps. Return a group for each handle."""
    capacities: dict[int | None, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for step in steps:
        for handle in step.handles:
            capacities[handle][step.position] += 1
    # Early releases give each getitem a handle of its own, which no saved node has.
    getitems_share = all(
        handle in all_handles
        for step in steps
        if step.kind == "delegate"
        for handle in step.handles
    )
    flow = _flow_of(ops, steps, calls, getitems_share)
    nodes = [node for node in flow.nodes if node.op not in calls]
    members = grouped((node.op.handle, node) for node in nodes)
    by_position = {step.position: step for step in steps}
    delegates = [step.position for step in steps if step.kind == "delegate"]
    groups = []
    for shared, sharing in members.items():
        groups.append(NodeGroup(sharing, dict(capacities[shared])))
        _set_candidates(groups[-1], by_position)
    for node in members.get(None, []):
        node.steps, node.may_have_none = delegates, True  # The maps omit nodes without a handle.
    # A node that a pass split keeps all the instructions of its handle, so it is not narrowed.
    split = [group for group in groups if sum(group.capacity.values()) > len(group.nodes)]
    split_steps = {node: node.steps for group in split for node in group.nodes}
    mapped = [group for group in groups if group.capacity]
    _narrow(flow, mapped)
    _place_unmapped(flow, mapped, [step for step in steps if step.kernel and not step.handles])
    for node, positions in split_steps.items():
        node.steps = positions
    _allow_fusion(nodes, set(delegates))
    return groups


def by_name(ops: Sequence[Op], steps: Sequence[Step], calls: Calls) -> list[NodeGroup]:
    """Solve a scope without maps: a node with no kernel of its name is taken to be delegated."""
    flow = _flow_of(ops, steps, calls, with_getitems=False)
    nodes = [node for node in flow.nodes if node.op not in calls]
    # Order cannot tell these apart: some views have no kernel, and buffers' updates get reordered.
    wrapped = {node.family for node in nodes if node.op.is_wrapped}
    unmapped = {
        step: None
        for step in steps
        if step.kernel
        and (kernels.is_dynamic_view(step.kernel) or kernels.kernel_family(step.kernel) in wrapped)
    }
    named = (step for step in steps if step not in unmapped)
    delegates = [step.position for step in steps if step.kind == "delegate"]
    members = grouped((node.family, node) for node in nodes)
    own = grouped((kernels.kernel_family(step.kernel), step) for step in named if step.kernel)
    # A kernel that no node accounts for was made by a pass, from nodes that we cannot name.
    has_extra_kernels = any(
        len(found) > len(members.get(family, ()))
        and not kernels.is_added_by_emitter(found[0].kernel or "")
        for family, found in own.items()
    )
    groups = []
    for family, sharing in members.items():
        found = own[family]
        all_on_cpu = len(found) >= len(sharing)
        may_have_none = not all_on_cpu and (
            has_extra_kernels or kernels.can_vanish(family) or family in wrapped or not delegates
        )
        for node in sharing:
            fitting = [step for step in found if step.shape == node.op.shape or step.shape is None]
            positions = [step.position for step in fitting or (found if all_on_cpu else ())]
            node.steps = sorted(positions + ([] if all_on_cpu else delegates))
            node.may_have_none = may_have_none
        groups.append(NodeGroup(sharing, {step.position: 1 for step in found}))
    _narrow(flow, [])
    for group in groups:
        _assign_by_name(group, set(delegates))
    _place_unmapped(flow, [], list(unmapped))
    return groups


def _flow_of(
    ops: Sequence[Op], steps: Sequence[Step], calls: Calls, with_getitems: bool
) -> DataFlow:
    nodes = []
    by_op: dict[Op, FlowNode] = {}
    for op in sorted([*ops, *calls], key=lambda op: op.id):
        producers = [by_op[producer] for producer, _ in op.inputs if producer in by_op]
        by_op[op] = node = FlowNode(op, kernels.op_family(op.op), producers=producers)
        nodes.append(node)
        if op in calls:
            node.steps = [calls[op].position]
        elif with_getitems:
            nodes += [FlowNode(op, "getitem", getitem_of=node) for _ in range(op.getitem_count)]
    return DataFlow(nodes, sorted([*steps, *calls.values()], key=lambda step: step.position))


def _set_candidates(group: NodeGroup, steps: dict[int, Step]) -> None:
    """Start each node with the instructions of its handle that its type and shape allow."""
    kinds = {(node.family, node.op.shape) for node in group.nodes if node.getitem_of is None}
    delegates = sorted(
        position for position in group.capacity if steps[position].kind == "delegate"
    )
    options = {kind: list(delegates) for kind in kinds}
    for position in group.capacity.keys() - delegates:
        step = steps[position]
        family = step.kernel and kernels.kernel_family(step.kernel)
        named = [kind for kind in kinds if kind[0] == family]
        shaped = [kind for kind in named if step.shape is not None and kind[1] == step.shape]
        for kind in shaped or named or kinds:
            options[kind].append(position)
    for positions in options.values():
        positions.sort()
    spare = len(group.nodes) - sum(group.capacity.values())
    for node in group.nodes:
        node.steps = delegates if node.getitem_of else options[node.family, node.op.shape]
    # Surplus nodes ran nowhere. Assume first that they are views, then removable nodes, then any.
    # A constant may always have been folded.
    for may_be_spare in (kernels.is_free, kernels.can_vanish, lambda family: True):
        for node in group.nodes if spare > 0 else ():
            is_constant = kernels.makes_constant(node.family) and not node.op.inputs
            node.may_have_none = not node.steps or is_constant or may_be_spare(node.family)
        if spare <= 0 or not group.capacity or _find_assignment(group) is not None:
            return


def _options_of(node: FlowNode) -> Sequence[int]:
    return [*node.steps, NO_STEP] if node.may_have_none else node.steps


def _find_assignment(group: NodeGroup) -> list[int] | None:
    """Return one valid instruction for each node (`NO_STEP` for none), or None if none exists."""
    spare = len(group.nodes) - sum(group.capacity.values())
    if spare < 0:
        return None
    if len(group.nodes) == len(group.capacity) == 1:  # Most handles are one node's alone.
        [step] = group.capacity
        return [step] if step in group.nodes[0].steps else None
    options = [_options_of(node) for node in group.nodes]
    return matching.assign(options, group.capacity | {NO_STEP: spare})


def _narrow(flow: DataFlow, groups: list[NodeGroup]) -> None:
    """Apply the counts and the data flow in turn, until neither narrows anything further."""
    for _ in range(MAX_ROUNDS):
        before = count_options(flow.nodes)
        for group in groups:
            _apply_counts(group)
        if all(map(FlowNode.is_settled, flow.nodes)):
            return
        flow.narrow()
        if count_options(flow.nodes) == before:
            for group in groups:  # This is slower, and most graphs are settled without it.
                _apply_order(group)
            if count_options(flow.nodes) == before:
                return
    for group in groups:
        _apply_counts(group)


def _apply_counts(group: NodeGroup) -> None:
    """Keep the options that let each instruction take exactly as many nodes as the maps list."""
    if group.is_arranged and all(n.is_settled() and n.chosen in n.steps for n in group.nodes):
        return
    chosen = _find_assignment(group)
    group.is_arranged = chosen is not None
    if chosen is None:
        return
    for node, step in zip(group.nodes, chosen, strict=True):
        node.chosen = None if step == NO_STEP else step
    if len(group.nodes) > 1 and len(group.capacity) <= MAX_MATCHED_STEPS:
        feasible = matching.feasible([_options_of(node) for node in group.nodes], chosen)
        for node, options in zip(group.nodes, feasible, strict=True):
            node.may_have_none = NO_STEP in options
            node.steps = [step for step in options if step != NO_STEP]


def _apply_order(group: NodeGroup) -> None:
    """Keep the steps that leave room for the group's nodes that must run before and after a node.

    An operator shares its handle with the quantize and dequantize after it. If one delegate took
    two of the three and the next took one, only their order says which.
    """
    if not group.is_arranged or len(group.capacity) < 2 or len(group.nodes) > MAX_ORDERED_NODES:
        return
    if all(len(node.steps) < 2 for node in group.nodes):
        return
    earlier: dict[FlowNode, set[FlowNode]] = {}
    for node in group.nodes:
        producers = [node.getitem_of] if node.getitem_of else node.producers
        earlier[node] = {n for p in producers if p in earlier for n in (p, *earlier[p])}
    placed = [node for node in group.nodes if not node.may_have_none]
    capacity = group.capacity.items()
    for node in (each for each in placed if len(each.steps) > 1):
        before = sum(other in earlier[node] for other in placed)
        after = sum(node in earlier[other] for other in placed)
        node.steps = [
            step
            for step in node.steps
            if sum(count for position, count in capacity if position <= step) > before
            and sum(count for position, count in capacity if position >= step) > after
        ] or node.steps


def _assign_by_name(group: NodeGroup, delegates: set[int]) -> None:
    """Give each kernel one node of its family. The nodes that are left over go to delegates."""
    spare = max(len(group.nodes) - len(group.capacity), 0)
    options = [
        [step for step in node.steps if step not in delegates] + [NO_STEP] * bool(spare)
        for node in group.nodes
    ]
    chosen = matching.assign(options, group.capacity | {NO_STEP: spare})
    if chosen is None:
        return
    is_complete = len(group.capacity) <= min(len(group.nodes), MAX_MATCHED_STEPS)
    feasible = matching.feasible(options, chosen) if is_complete else options
    for node, step, allowed in zip(group.nodes, chosen, feasible, strict=True):
        inside = [position for position in node.steps if position in delegates]
        node.chosen = next(iter(inside), None) if step == NO_STEP else step
        node.steps = sorted({*allowed, *(inside if NO_STEP in allowed else ())} - {NO_STEP})
        node.may_have_none &= NO_STEP in allowed
    group.is_arranged = not any(node.may_have_none for node in group.nodes)


def _place_unmapped(flow: DataFlow, groups: list[NodeGroup], unmapped: list[Step]) -> None:
    """Give the `unmapped` kernels to nodes that may have no other instruction."""
    by_op = {node.op: node for node in flow.nodes if node.getitem_of is None}
    placed = {op: node.steps for op, node in by_op.items()}
    unsure = {op for op, node in by_op.items() if node.may_have_none}
    pairs = pair_unmapped(list(by_op), placed, flow.steps, unmapped, unsure)
    if any(placed[op] for op in pairs):
        # These are in no delegate after all, which may settle the others of their handle.
        for op in pairs:
            by_op[op].steps, by_op[op].may_have_none = [], True
        _narrow(flow, groups)
    for op, (chosen, candidates) in pairs.items():
        node = by_op[op]
        node.steps, node.chosen, node.may_have_none = candidates, chosen, False


def _allow_fusion(nodes: list[FlowNode], delegates: set[int]) -> None:
    """Let a node with no instruction be in its reader's delegate, as a pass may have fused them."""
    for reader in nodes:
        inside = [step for step in reader.steps if step in delegates] if reader.producers else []
        for node in reader.producers if inside else ():
            if not (node.steps or node.op.is_wrapped or kernels.can_vanish(node.family)):
                node.steps, node.may_have_none = inside, True
