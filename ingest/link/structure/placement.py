"""Deciding for each operator of a method whether it was delegated, and what computed it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from etdb.ingest.link.facts import Method, Step
from etdb.ingest.link.structure import regions, solver
from etdb.ingest.link.structure.dataflow import Node
from etdb.ingest.records import kernels
from etdb.ingest.records.ops import Op, Scope


class Place(Struct):
    is_delegated: bool | None = None
    steps: Sequence[int] = ()  # Its instructions or, unless it is certain, those that may be.
    is_certain: bool = True
    call: Op | None = None  # In a lowered graph, the delegate call whose body holds it.
    tie: tuple[int, int] | None = None  # The operator table's tie_group and tie_delegated_count.


class Placer:
    """`places` gets an entry for each operator that the files say anything about."""

    def __init__(self, method: Method) -> None:
        self.method = method
        self.places: dict[Op, Place] = {}
        self.ties = 0
        self.delegates = {p for p, step in method.steps.items() if step.kind == "delegate"}
        self.shows_delegates = method.stage is not None and (
            any(op.body for op in method.root.all_ops())
            # A live program that has no delegate call has no delegate, until a file says otherwise.
            or (method.stage.file_kind == "live" and not self.delegates)
        )
        has_steps = method.program is not None or bool(method.mapped)
        steps = list(method.steps.values()) if has_steps else None
        self.place_scope(method.root, steps, use_handles=bool(method.mapped))

    def place_scope(self, scope: Scope, steps: list[Step] | None, use_handles: bool) -> None:
        """`steps` is None if the scope's instructions are not known."""
        own, constructs = regions.split(steps or [])
        callers = [op for op in scope.ops if op.scopes and not op.body]
        paired = regions.pair(callers, constructs)
        # A caller that has no jumps in a program was handed to a backend whole.
        on_cpu = set(paired if self.method.program is not None else self._unlisted(callers))
        plain = [op for op in scope.ops if not op.body and op not in on_cpu]
        if self.shows_delegates:
            self.place_calls([op for op in scope.ops if op.body], own)
            self.places.update({op: Place(False) for op in plain})
            own = [step for step in own if step.kind != "delegate"]
        if steps is not None:
            self.solve(plain, own, use_handles)
        for caller in callers:
            self.place_caller(caller, paired.get(caller), caller in on_cpu)

    def _unlisted(self, callers: list[Op]) -> list[Op]:
        listed = {handle for step in self.method.mapped for handle in step.handles}
        return [op for op in callers if self.method.mapped and op.handle not in listed]

    def place_calls(self, calls: list[Op], steps: list[Step]) -> None:
        positions = [[step.position] for step in steps if step.kind == "delegate"]
        if len(positions) != len(calls):
            positions = [[]] * len(calls)
        for call, position in zip(calls, positions, strict=True):
            for op in call.scopes[0].all_ops():
                self.places[op] = Place(True, position, call=call)

    def place_caller(self, caller: Op, construct: regions.Construct | None, on_cpu: bool) -> None:
        if on_cpu:
            self.places[caller] = Place(False)
        place = self.places.get(caller, Place())
        if place.is_delegated:
            for scope in caller.scopes:
                self.places.update(dict.fromkeys(scope.all_ops(), place))
            return
        bodies = construct.bodies if construct else [None] * len(caller.scopes)
        for scope, body in zip(caller.scopes, bodies, strict=True):
            self.place_scope(scope, body, use_handles=False)
        if construct is not None:
            place.steps = self._steering(caller, construct)

    def _steering(self, caller: Op, construct: regions.Construct) -> list[int]:
        """The jumps, moves and counters that a construct adds are its caller's work."""
        inner = [op for scope in caller.scopes for op in scope.all_ops() if op in self.places]
        taken = {position for op in inner for position in self.places[op].steps}
        added = [
            step
            for body in construct.bodies
            for step in body
            if step.position not in taken
            and step.kind != "delegate"
            and (step.kernel is None or kernels.is_bookkeeping(step.kernel))
        ]
        return sorted(step.position for step in construct.control + added)

    def solve(self, ops: list[Op], steps: list[Step], use_handles: bool) -> None:
        if use_handles and any(op.handle is not None for op in ops):
            groups = solver.by_handle(ops, steps, set(self.method.ops_by_handle))
        else:
            groups = solver.by_name(ops, steps)
        for group in groups:
            operators = [node for node in group.nodes if node.getitem_of is None]
            self.places.update({node.op: self._place_of(node) for node in operators})
            if group.is_arranged:
                for tied in self._tied([node for node in group.nodes if self._is_torn(node)]):
                    self._record_tie(tied)

    def _is_torn(self, node: Node) -> bool:
        inside = sum(step in self.delegates for step in node.steps)
        return inside > 0 and (node.may_have_none or inside < len(node.steps))

    def _place_of(self, node: Node) -> Place:
        is_certain = len(node.steps) + node.may_have_none <= 1
        if self._is_torn(node):
            return Place(None, node.steps, False)
        if node.steps and node.steps[0] in self.delegates:
            return Place(True, node.steps, is_certain)
        if node.chosen is not None and self._is_own_kernel(node, node.chosen):
            # What is left to choose between is alike in type, shape, module and source line.
            return Place(False, [node.chosen], is_certain)
        return Place(False, node.steps, is_certain)

    def _is_own_kernel(self, node: Node, position: int) -> bool:
        kernel = self.method.steps[position].kernel
        return kernel is not None and kernels.kernel_family(kernel).startswith(node.family)

    def _tied(self, torn: list[Node]) -> list[list[Node]]:
        """The smallest sets of torn nodes of which it is known how many were delegated."""
        by_op: dict[str, list[Node]] = defaultdict(list)
        claimants: dict[int, set[str]] = defaultdict(set)
        for node in torn:
            kind = "getitem" if node.getitem_of else node.op.op
            by_op[kind].append(node)
            for step in (*node.steps, *[solver.NO_STEP] * node.may_have_none):
                if step not in self.delegates:
                    claimants[step].add(kind)
        if "getitem" in by_op or any(len(kinds) > 1 for kinds in claimants.values()):
            return [torn]
        return list(by_op.values())

    def _record_tie(self, nodes: list[Node]) -> None:
        operators = [node for node in nodes if node.getitem_of is None]
        # A count is of use only if it covers these operators' getitems, and no others.
        if sum(1 + node.op.getitem_count for node in operators) == len(nodes):
            self.ties += 1
            delegated = sum(node.chosen in self.delegates for node in nodes)
            for node in operators:
                self.places[node.op].tie = (self.ties, delegated)
