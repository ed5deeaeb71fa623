"""Give a method's kernels and operators their kinds, which say whether each is a fallback."""

from etdb.ingest.link.facts import MethodFacts
from etdb.ingest.link.structure.placement import OpPlacement
from etdb.ingest.records.ops import Op
from etdb.values.operator_kinds import (
    CUSTOM,
    FUSED,
    ORDINARY,
    base_name,
    is_conversion,
    kernel_library,
    operator_kind,
)


class Kinds:
    """Passes may run after a graph was recorded, so an operator's kind follows its kernel's."""

    def __init__(self, method: MethodFacts, placements: dict[Op, OpPlacement]) -> None:
        steps = method.program or []
        self._kernels = {step.position: step.kernel for step in steps if step.kernel}
        #: By the instruction's position.
        self.of_kernels = {
            step.position: operator_kind(step.kernel, step.shape == ())
            for step in steps
            if step.kernel
        }
        self._has_library = kernel_library(self._kernels.values()) is not None
        placed = {position for each in placements.values() for position in each.steps}
        self._unplaced = {base_name(k) for at, k in self._kernels.items() if at not in placed}

    def of_operator(self, op: Op, placement: OpPlacement) -> str:
        kind = operator_kind(op.op, op.shape == ())
        may_be_fused = self._has_library and kind == ORDINARY and placement.is_delegated is False
        if may_be_fused and not op.scopes and not self._has_own_kernel(op, placement):
            return FUSED
        return CUSTOM if {self.of_kernels.get(at) for at in placement.steps} == {CUSTOM} else kind

    def _has_own_kernel(self, op: Op, placement: OpPlacement) -> bool:
        if not placement.steps:
            return base_name(op.op) in self._unplaced
        # A conversion shares the handle of the node beside it, and so that node's instruction.
        own = (base_name(self._kernels.get(at, "")) for at in placement.steps)
        return not is_conversion(op.op) or base_name(op.op) in own
