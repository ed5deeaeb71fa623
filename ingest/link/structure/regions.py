"""Finding the instructions of each branch and loop in a program, which is one flat list."""

from __future__ import annotations

import json
from collections.abc import Sequence

from msgspec import Struct

from etdb.ingest.link.facts import Step
from etdb.ingest.records import kernels
from etdb.ingest.records.ops import Op


class Construct(Struct):
    """A `cond`, or a loop."""

    bodies: list[list[Step]]  # The true and the false branch; or the loop's body.
    control: list[Step]  # The instructions that steer it.


def split(steps: Sequence[Step]) -> tuple[list[Step], list[Construct]]:
    """Separate a range of instructions into its own, and the outermost constructs within it."""
    index_of = {step.position: index for index, step in enumerate(steps)}
    loop_ends = {
        step.jump_target: index
        for index, step in enumerate(steps)
        if step.jump_target is not None and step.jump_target <= step.position
    }
    own: list[Step] = []
    constructs = []
    index = 0
    while index < len(steps):
        step = steps[index]
        if step.position in loop_ends:
            end = loop_ends[step.position]
            constructs.append(Construct([list(steps[index:end])], [steps[end]]))
            index = end + 1
            for _ in range(_preamble_length(own)):
                constructs[-1].control.append(own.pop())
            # At last a loop sets its counter back.
            if index < len(steps) and steps[index].kernel == "executorch_prim::sub.Scalar":
                constructs[-1].control.append(steps[index])
                index += 1
        elif (middle := _end_of_true_branch(steps, index, index_of)) is not None:
            end = index_of.get(steps[middle].jump_target or 0, len(steps))
            bodies = [list(steps[index + 1 : middle]), list(steps[middle + 1 : end])]
            constructs.append(Construct(bodies, [step, steps[middle]]))
            index = end
        else:
            own.append(step)
            index += 1
    return own, constructs


def _preamble_length(before: Sequence[Step]) -> int:
    """A loop first takes its length. A scan then copies each value that it carries."""
    for count, step in enumerate(reversed(before), 1):
        if step.handles or step.kernel != "aten::copy_":
            return count if step.kernel == "aten::sym_size.int" and not step.handles else 0
    return 0


def _end_of_true_branch(steps: Sequence[Step], index: int, index_of: dict[int, int]) -> int | None:
    """A `cond` jumps to just behind a second jump, which skips the false branch."""
    target = steps[index].jump_target
    middle = None if target is None else index_of.get(target - 1)
    if middle is None or middle <= index:
        return None
    return middle if (steps[middle].jump_target or 0) > steps[middle].position else None


def pair(callers: Sequence[Op], constructs: Sequence[Construct]) -> dict[Op, Construct]:
    """Partitioning may reorder independent operators, so their kernels have to fit as well."""
    pairs: dict[Op, Construct] = {}
    for construct in constructs:
        free = [op for op in callers if op not in pairs and len(op.scopes) == len(construct.bodies)]
        if free:
            caller = min(free, key=lambda op: _foreign_kernels(op, construct))
            pairs[caller] = _without_slicing(caller, construct)
    return pairs


def _foreign_kernels(caller: Op, construct: Construct) -> int:
    count = 0
    for scope, body in zip(caller.scopes, construct.bodies, strict=True):
        families = {kernels.op_family(op.op) for op in scope.all_ops()}
        count += sum(kernels.kernel_family(s.kernel) not in families for s in body if s.kernel)
    return count


def _without_slicing(caller: Op, construct: Construct) -> Construct:
    """A loop begins by selecting a row of each tensor that it runs over. That is not its body."""
    argument = {"map_impl": 1, "scan": 2}.get(kernels.op_family(caller.op))
    arguments = list(json.loads(caller.arguments).values())
    if argument is None or argument >= len(arguments) or not isinstance(arguments[argument], list):
        return construct
    rows, [body] = len(arguments[argument]), construct.bodies
    return Construct([body[rows:]], body[:rows] + construct.control)
