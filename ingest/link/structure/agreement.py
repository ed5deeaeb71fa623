"""Find the first instruction at which two descriptions of a method differ.

No ExecuTorch file holds another's hash, so this is the only way to tell that they belong together.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from etdb.ingest.backends import backend_named
from etdb.ingest.link.facts import MethodFacts, Step
from etdb.ingest.records import kernels
from etdb.ingest.records.ops import Op


class Difference(NamedTuple):
    position: int
    found: str  # In the file that is being checked.
    expected: str

    def describe(self, found_in: str, expected_in: str) -> str:
        return (
            f"instruction {self.position} is {self.found} in {found_in}, "
            f"but {self.expected} in {expected_in}"
        )


def _describe(step: Step | None) -> str:
    if step is None:
        return "absent"
    if step.kind == "delegate":
        return f"a call of {step.backend or 'a delegate'}"
    return step.kernel or {"kernel": "an operator"}.get(step.kind, f"a {step.kind}")


def against_program(seen: Mapping[int, Step], program: list[Step]) -> Difference | None:
    """Compare a dump's instructions with a program's."""
    skippable = _skippable(program)
    for position in sorted(seen.keys() | range(len(program))):
        found = seen.get(position)
        expected = program[position] if position < len(program) else None
        if found is None and position in skippable:
            continue
        if found is None or expected is None or not _is_compatible(found, expected):
            return Difference(position, _describe(found), _describe(expected))
    return None


def _skippable(program: list[Step]) -> set[int]:
    """Return the positions that a forward jump may skip."""
    return {
        position
        for step in program
        if step.jump_target is not None
        for position in range(step.position + 1, min(step.jump_target, len(program)))
    }


def _is_compatible(found: Step, expected: Step) -> bool:
    if found.kernel and expected.kernel and not kernels.same_kernel(found.kernel, expected.kernel):
        return False
    if found.backend and expected.backend and found.backend != expected.backend:
        return False
    return found.kind == expected.kind


def against_record(seen: Mapping[int, Step], method: MethodFacts) -> Difference | None:
    """Compare a program's or a dump's instructions with a record's maps and graph."""
    mapped = {step.position: step for step in method.mapped}
    for position in sorted(seen.keys() | mapped.keys()):
        found, expected = seen.get(position), mapped.get(position)
        if expected is None:
            assert found is not None
            if not _may_be_unmapped(found, method):
                return Difference(position, _describe(found), "absent")
        elif difference := _differs_from_mapped(found, expected, method):
            return difference
    return None


def _may_be_unmapped(step: Step, method: MethodFacts) -> bool:
    """Return whether the maps may omit a step: they omit branches, and kernels with no handle."""
    if method.has_branches or (method.stage is None and step.kind != "delegate"):
        return True
    if step.kind != "kernel":
        return step.kind in ("move", "free")
    if step.kernel is None or kernels.is_added_by_emitter(step.kernel):
        return True
    return kernels.can_implement(step.kernel, [op.op for op in method.unlisted_ops])


def _differs_from_mapped(
    found: Step | None, expected: Step, method: MethodFacts
) -> Difference | None:
    ops = []
    if expected.kind == "kernel":
        ops = [op for handle in expected.handles for op in method.ops_by_handle.get(handle, [])]
    if found is None or not _is_compatible(found, expected):
        return Difference(expected.position, _describe(found), _describe_mapped(expected, ops))
    if found.backend_ops:
        return _blob_differs(found, expected, method)
    if not ops or found.kernel is None or method.rewritten_handles.intersection(expected.handles):
        return None
    if not kernels.can_implement(found.kernel, [op.op for op in ops]):
        return Difference(expected.position, found.kernel, _describe_mapped(expected, ops))
    family = kernels.kernel_family(found.kernel)
    shapes = [op.shape for op in ops if kernels.op_family(op.op) == family]
    if found.shape is None or not shapes or None in shapes:
        return None
    # By element count, as a late pass may change the order of the dimensions.
    if _element_count(found.shape) in [_element_count(shape or ()) for shape in shapes]:
        return None
    found_as = f"{found.kernel} of shape {list(found.shape)}"
    return Difference(expected.position, found_as, f"of shape {list(shapes[0] or ())}")


def _describe_mapped(step: Step, ops: list[Op]) -> str:
    return " or ".join(sorted({op.op for op in ops})[:3]) or _describe(step)


def _blob_differs(found: Step, expected: Step, method: MethodFacts) -> Difference | None:
    """Compare a delegate's blob with the graph. Float and quantized builds may differ only here."""
    handles = {None, *expected.handles}
    foreign = next((op for op in found.backend_ops if op.debug_handle not in handles), None)
    operators = [op for handle in handles for op in method.ops_by_handle.get(handle, [])]
    if foreign is None and operators and not handles & method.rewritten_handles:
        foreign = backend_named(found.backend).foreign_op(found.backend_ops, operators)
    if foreign is None:
        return None
    detail = f"the debug handle {foreign.debug_handle}"
    if foreign.debug_handle is None:
        detail = f"a result of shape {list(foreign.shape or ())}"
    found_text = f"a delegate that holds a {foreign.op} with {detail}"
    return Difference(expected.position, found_text, "one that does not")


def _element_count(shape: tuple[int | str, ...]) -> int:
    return math.prod(map(int, shape))
