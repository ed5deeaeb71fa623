"""Narrow a cause down to a scalar argument that differs between the program and the ETRecord."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from etdb.accuracy.compare.results import CAUSE, StepResult
from etdb.accuracy.device.method import DeviceMethod
from etdb.accuracy.device.operators import parameter_names
from etdb.ingest.records import kernels
from etdb.ingest.records.program import Method
from etdb.store.rows import Row
from etdb.timing.events import source_line


def add_argument_details(method: DeviceMethod, result: StepResult, suspects: Sequence[Row]) -> bool:
    """Name the first suspect that is called with other arguments as the cause, if there is one."""
    found = result.divergence
    if found is None or not suspects or method.program is None:
        return False
    for operator in suspects:
        if differences := list(_differences(method, method.program, operator)):
            kernel = method.executed[operator.id].kernel
            text = f"the program calls {kernel} with {', and with '.join(differences)}"
            node = found.node.target
            node.module, node.code = operator.module, operator.code
            node.source = source_line(operator.file, operator.line)
            layer = None if node.operator_id == operator.id else operator.module or operator.name
            result.divergence = replace(
                found, origin="parameters", explanation=text, kind=CAUSE, region=None, layer=layer
            )
            return True
    return False


def _differences(method: DeviceMethod, program: Method, operator: Row) -> Iterator[str]:
    assert method.graph is not None
    instruction = method.executed.get(operator.id)
    family = kernels.op_family(operator.wrapped_op or operator.op)
    if (
        not (instruction and instruction.kernel)
        or kernels.kernel_family(instruction.kernel) != family
    ):
        return
    node = next(node for node in method.graph.graph.all_nodes() if node.name == str(operator.id))
    indices = program.instructions[instruction.position].arguments
    computed = {*program.inputs, *(i for each in program.instructions for i in each.arguments[-1:])}
    for name, index in zip(parameter_names(instruction.kernel), indices, strict=False):
        recorded, actual = node.arguments.get(name), program.scalars.get(index)
        if index in computed or not isinstance(actual, int | float):
            continue
        if isinstance(recorded, int | float) and not math.isclose(actual, recorded, rel_tol=1e-6):
            yield f"{name}={actual} where the record has {recorded}"
        elif isinstance(recorded, dict) and _is_from_kernel(method, str(recorded.get("value"))):
            yield f"{name} fixed at {actual} where the record computes it in each call"


def _is_from_kernel(method: DeviceMethod, value_name: str) -> bool:
    value = (
        method.graph.values.get(int(value_name)) if method.graph and value_name.isdigit() else None
    )
    instruction = method.executed.get(value.operator_id) if value else None
    return bool(instruction and instruction.kernel)
