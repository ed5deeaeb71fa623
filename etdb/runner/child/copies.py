"""Get a program's intermediate values without the runtime's logging, by returning copies of them.

The runtime's dump has no float16 or bfloat16: at such a tensor, its writer stops half-way through
an entry, which damages the whole dump. So the child runs a second program, which has the same
instructions, each followed by copies of the tensors that the runtime would have logged.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from executorch.exir.tensor import get_scalar_type, num_bytes_from_shape_and_dtype

_ALIGNMENT = 64
_PRIMITIVE = "executorch_prim::"  # The runtime logs nothing for these.


class _Copied(NamedTuple):
    """An instruction, and where among the outputs its values and its count of executions are."""

    instruction: int
    values: range
    executions: int


class CopyingProgram:
    def __init__(self, original: bytes) -> None:
        file = deserialize_pte_binary(original)
        self._methods = {plan.name: _CopyingMethod(plan) for plan in file.program.execution_plan}
        self.program = bytes(serialize_pte_binary(file, extract_delegate_segments=True))

    def logged(self, method: str, results: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        """Yield the instruction, pass, position and value of each value in one call's results.

        The method's own outputs have no instruction. A loop leaves only its last pass.
        """
        own = self._methods[method]
        for copied in own.copied:
            if passes := results[copied.executions]:
                for position, index in enumerate(copied.values):
                    yield copied.instruction, passes - 1, position, results[index]
        for position, value in enumerate(results[: own.output_count]):
            yield None, 0, position, value


class _CopyingMethod:
    """Rewrites a method in place."""

    def __init__(self, plan: schema.ExecutionPlan) -> None:
        self._plan = plan
        self.output_count = len(plan.outputs)
        self.copied: list[_Copied] = []
        self._arena = max(len(plan.non_const_buffer_sizes), 1)  # Number 0 is reserved.
        self._arena_size = 0
        self._none, self._zero, self._one = map(
            self._add_value, (schema.Null(), schema.Int(0), schema.Int(1))
        )
        self._clone, self._add = len(plan.operators), len(plan.operators) + 1
        plan.operators.append(schema.Operator("aten::clone", "out"))
        plan.operators.append(schema.Operator(f"{_PRIMITIVE}add", "Scalar"))
        for chain in plan.chains[:1]:  # Export never makes more than one.
            chain.instructions, chain.stacktrace = self._rewritten(chain.instructions), None
        sizes = plan.non_const_buffer_sizes or [0]
        plan.non_const_buffer_sizes = [*sizes, self._arena_size]

    def _rewritten(self, instructions: Sequence[schema.Instruction]) -> list[schema.Instruction]:
        calls = [instruction.instr_args for instruction in instructions]
        groups = [[call, *self._copy(position, call)] for position, call in enumerate(calls)]
        counts = (self._plan.outputs[each.executions] for each in self.copied)
        rewritten = [schema.KernelCall(self._add, [self._zero, self._zero, n]) for n in counts]
        starts = []
        for group in groups:
            starts.append(len(rewritten))
            rewritten += group
        starts.append(len(rewritten))
        for call in calls:
            if isinstance(call, schema.JumpFalseCall):
                call.destination_instruction = starts[call.destination_instruction]
        return list(map(schema.Instruction, rewritten))

    def _copy(self, position: int, call: Any) -> list[schema.KernelCall]:
        """Return the calls that copy an instruction's values and count its executions."""
        if not (sources := self._logged_values(call)):
            return []
        calls, outputs = [], self._plan.outputs
        first = len(outputs)
        for source in sources:
            if isinstance(value := self._plan.values[source].val, schema.Tensor):
                copy = self._add_tensor(value)
                calls.append(schema.KernelCall(self._clone, [source, self._none, copy, copy]))
                outputs.append(copy)
            else:
                outputs.append(source)
        self.copied.append(_Copied(position, range(first, len(outputs)), len(outputs)))
        outputs.append(count := self._add_value(schema.Int(0)))
        return [*calls, schema.KernelCall(self._add, [count, self._one, count])]

    def _logged_values(self, call: Any) -> list[int]:
        """Return all of a delegate's arguments, or the tensors that a kernel returns."""
        if isinstance(call, schema.DelegateCall):
            return list(call.args)
        if not isinstance(call, schema.KernelCall) or not call.args:
            return []
        if self._plan.operators[call.op_index].name.startswith(_PRIMITIVE):
            return []
        returned = self._plan.values[call.args[-1]].val
        if isinstance(returned, schema.TensorList):
            return list(returned.items)
        return call.args[-1:] if isinstance(returned, schema.Tensor) else []

    def _add_tensor(self, like: schema.Tensor) -> int:
        high, low = divmod(self._arena_size, 1 << 32)
        size = num_bytes_from_shape_and_dtype(like.sizes, get_scalar_type(like.scalar_type))
        self._arena_size += (size // _ALIGNMENT + 1) * _ALIGNMENT
        place = schema.AllocationDetails(self._arena, low, high)
        return self._add_value(
            replace(like, data_buffer_idx=0, allocation_info=place, extra_tensor_info=None)
        )

    def _add_value(self, value: Any) -> int:
        self._plan.values.append(schema.EValue(value))
        return len(self._plan.values) - 1
