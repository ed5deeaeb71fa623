"""Decide for each operator of a method whether it was delegated, and which instruction ran it."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from etdb.ingest.link.facts import MethodFacts, Step
from etdb.ingest.link.structure import regions, solver
from etdb.ingest.link.structure.dataflow import FlowNode
from etdb.ingest.records import kernels
from etdb.ingest.records.ops import Op, Scope


class OpPlacement(Struct):
    is_delegated: bool | None = None
    steps: Sequence[int] = ()  # Its instructions' positions, or the candidates if not certain.
    is_certain: bool = True
    call: Op | None = None  # In a lowered graph, the delegate call whose body holds it.
    tie: tuple[int, int] | None = None  # The operator table's tie_group and tie_delegated_count.


class Placer:
    """Fills `placements` for every operator that the loaded files give evidence about."""

    def __init__(self, method: MethodFacts) -> None:
        self.method = method
        self.placements: dict[Op, OpPlacement] = {}
        self.ties = 0
        self.delegates = {p for p, step in method.steps.items() if step.kind == "delegate"}
        self.shows_delegates = method.stage is not None and (
            any(op.body for op in method.root.all_ops())
            # Trust a live graph without delegate calls, unless an instruction is a delegate call.
            or (method.stage.file_kind == "live" and not self.delegates)
        )
        has_steps = method.program is not None or bool(method.mapped)
        steps = list(method.steps.values()) if has_steps else None
        self.place_scope(method.root, steps, use_handles=bool(method.mapped))

    def place_scope(self, scope: Scope, steps: list[Step] | None, use_handles: bool) -> None:
        """Place a scope's operators, recursively. `steps` is None if they are unknown."""
        own, constructs = regions.split(steps or [])
        callers = [op for op in scope.ops if op.scopes and not op.body]
        paired = regions.pair(callers, constructs)
        listed = self.method.listed_handles
        unlisted = [op for op in callers if self.method.mapped and op.handle not in listed]
        # A control-flow operator with no jumps in the program was delegated whole.
        on_cpu = set(paired if self.method.program is not None else unlisted)
        plain = [op for op in scope.ops if not op.body and op not in on_cpu]
        calls: solver.Calls = {}
        if self.shows_delegates:
            calls = self.place_calls([op for op in scope.ops if op.body], own)
            self.placements.update({op: OpPlacement(False) for op in plain})
            own = [step for step in own if step.kind != "delegate"]
        if steps is not None:
            self.solve(plain, own, calls, use_handles)
        for caller in callers:
            self.place_caller(caller, paired.get(caller), caller in on_cpu)

    def place_calls(self, calls: list[Op], steps: list[Step]) -> solver.Calls:
        """Place the operators in the bodies of a lowered graph's delegate calls."""
        own = [step for step in steps if step.kind == "delegate"]
        paired = dict(zip(calls, own, strict=True)) if len(own) == len(calls) else {}
        for call in calls:
            position = [paired[call].position] if call in paired else []
            for op in call.scopes[0].all_ops():
                self.placements[op] = OpPlacement(True, position, call=call)
        return paired

    def place_caller(self, caller: Op, construct: regions.Construct | None, on_cpu: bool) -> None:
        """Place a control-flow operator, such as `cond`, and the operators of its branches."""
        if on_cpu:
            self.placements[caller] = OpPlacement(False)
        placement = self.placements.get(caller, OpPlacement())
        if placement.is_delegated:
            for scope in caller.scopes:
                self.placements.update(dict.fromkeys(scope.all_ops(), placement))
            return
        bodies = construct.bodies if construct else [None] * len(caller.scopes)
        for scope, body in zip(caller.scopes, bodies, strict=True):
            self.place_scope(scope, body, use_handles=False)
        if construct is not None:
            placement.steps = self._control_steps(caller, construct)

    def _control_steps(self, caller: Op, construct: regions.Construct) -> list[int]:
        """Return the positions of the jumps, moves and counters that implement a branch or loop."""
        inner = [op for scope in caller.scopes for op in scope.all_ops() if op in self.placements]
        taken = {position for op in inner for position in self.placements[op].steps}
        added = [
            step
            for body in construct.bodies
            for step in body
            if step.position not in taken
            and step.kind != "delegate"
            and (step.kernel is None or kernels.is_added_by_emitter(step.kernel))
        ]
        return sorted(step.position for step in construct.control + added)

    def solve(
        self, ops: list[Op], steps: list[Step], calls: solver.Calls, use_handles: bool
    ) -> None:
        if use_handles and any(op.handle is not None for op in ops):
            groups = solver.by_handle(ops, steps, calls, set(self.method.ops_by_handle))
        else:
            groups = solver.by_name(ops, steps, calls)
        for group in groups:
            operators = [node for node in group.nodes if node.getitem_of is None]
            self.placements.update({node.op: self._placement_of(node) for node in operators})
            if group.is_arranged:
                for tied in self._tie_groups(list(filter(self._is_ambiguous, group.nodes))):
                    self._record_tie(tied)

    def _is_ambiguous(self, node: FlowNode) -> bool:
        """Return whether the node may be in a delegate, but may also be outside every one."""
        inside = sum(step in self.delegates for step in node.steps)
        return inside > 0 and (node.may_have_none or inside < len(node.steps))

    def _placement_of(self, node: FlowNode) -> OpPlacement:
        is_certain = node.is_settled()
        if self._is_ambiguous(node):
            return OpPlacement(None, node.steps, False)
        if node.steps and node.steps[0] in self.delegates:
            return OpPlacement(True, node.steps, is_certain)
        if node.chosen is not None and self._is_own_kernel(node, node.chosen):
            # The remaining candidates have the same type, shape, module and source line.
            return OpPlacement(False, [node.chosen], is_certain)
        return OpPlacement(False, node.steps, is_certain)

    def _is_own_kernel(self, node: FlowNode, position: int) -> bool:
        kernel = self.method.steps[position].kernel
        return kernel is not None and kernels.kernel_family(kernel).startswith(node.family)

    def _tie_groups(self, ambiguous: list[FlowNode]) -> list[list[FlowNode]]:
        """Split ambiguous nodes into the smallest sets whose count of delegated nodes is known."""
        by_op: dict[str, list[FlowNode]] = defaultdict(list)
        kinds_by_step: dict[int, set[str]] = defaultdict(set)
        for node in ambiguous:
            kind = "getitem" if node.getitem_of else node.op.op
            by_op[kind].append(node)
            for step in (*node.steps, *[solver.NO_STEP] * node.may_have_none):
                if step not in self.delegates:
                    kinds_by_step[step].add(kind)
        if "getitem" in by_op or any(len(kinds) > 1 for kinds in kinds_by_step.values()):
            return [ambiguous]
        return list(by_op.values())

    def _record_tie(self, nodes: list[FlowNode]) -> None:
        """Record how many of these nodes were delegated, although it is not known which."""
        operators = [node for node in nodes if node.getitem_of is None]
        # The count is usable only if it covers these operators' getitems, and no others.
        if sum(1 + node.op.getitem_count for node in operators) == len(nodes):
            self.ties += 1
            delegated = sum(node.chosen in self.delegates for node in nodes)
            for node in operators:
                self.placements[node.op].tie = (self.ties, delegated)
