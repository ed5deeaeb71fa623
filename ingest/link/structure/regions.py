"""Recover a method's branches and loops from its flat list of instructions."""

import json
from collections.abc import Sequence

from msgspec import Struct

from etdb.ingest.link.facts import Step
from etdb.ingest.records import kernels
from etdb.ingest.records.ops import Op


class Construct(Struct):
    """A `cond`, or a loop."""

    bodies: list[list[Step]]  # The true and the false branch; or the loop's body.
    control: list[Step]  # Its jumps, moves and counters.


def split(steps: Sequence[Step]) -> tuple[list[Step], list[Construct]]:
    """Split instructions into those outside any branch or loop, and the outermost constructs."""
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
            # A loop ends by resetting its counter.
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
    """Count the instructions that set up a loop: it reads its length, and a scan copies carries."""
    for count, step in enumerate(reversed(before), 1):
        if step.handles or step.kernel != kernels.WRITE_BACK:
            return count if step.kernel == "aten::sym_size.int" and not step.handles else 0
    return 0


def _end_of_true_branch(steps: Sequence[Step], index: int, index_of: dict[int, int]) -> int | None:
    """Return the index of the jump over the false branch, if the step at `index` opens a `cond`."""
    target = steps[index].jump_target
    middle = None if target is None else index_of.get(target - 1)
    if middle is None or middle <= index:
        return None
    return middle if (steps[middle].jump_target or 0) > steps[middle].position else None


def pair(callers: Sequence[Op], constructs: Sequence[Construct]) -> dict[Op, Construct]:
    """Match control-flow operators to constructs by kernels, as partitioning may reorder them."""
    pairs: dict[Op, Construct] = {}
    for construct in constructs:
        unpaired = [
            op for op in callers if op not in pairs and len(op.scopes) == len(construct.bodies)
        ]
        if unpaired:
            caller = min(unpaired, key=lambda op: _count_unmatched(op, construct))
            pairs[caller] = _without_slicing(caller, construct)
    return pairs


def _count_unmatched(caller: Op, construct: Construct) -> int:
    """Count the construct's kernels that match no operator in the caller's branches."""
    count = 0
    for scope, body in zip(caller.scopes, construct.bodies, strict=True):
        families = {kernels.op_family(op.op) for op in scope.all_ops()}
        count += sum(kernels.kernel_family(s.kernel) not in families for s in body if s.kernel)
    return count


def _without_slicing(caller: Op, construct: Construct) -> Construct:
    """Move a loop body's first instructions, which select a row of each tensor, to `control`."""
    argument = {"map_impl": 1, "scan": 2}.get(kernels.op_family(caller.op))
    arguments = list(json.loads(caller.arguments).values())
    if argument is None or argument >= len(arguments) or not isinstance(arguments[argument], list):
        return construct
    rows, [body] = len(arguments[argument]), construct.bodies
    return Construct([body[rows:]], body[:rows] + construct.control)
