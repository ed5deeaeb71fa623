"""Run a program whose delegates are TOSA, for which the runtime has no backend.

The delegates run on the TOSA reference model, and the kernels between them in PyTorch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from etdb.accuracy.device.operators import find_operator
from etdb.ingest.backends.arm.tosa_reader import read_tosa
from etdb.ingest.decoding.layout import flatbuffer_dtype, strides_of
from etdb.ingest.decoding.span import Span


def interpreter(data: bytes, method: str) -> Callable[[Sequence[Any]], list[Any]]:
    from executorch.exir._serialize._program import deserialize_pte_binary

    file = deserialize_pte_binary(data)
    program = file.program
    plan = next(plan for plan in program.execution_plan if plan.name == method)
    # Real arenas, so that a view shows what was written to its base.
    arenas = [torch.zeros(size, dtype=torch.uint8) for size in plan.non_const_buffer_sizes]
    values = [_value(entry.val, file, arenas) for entry in plan.values]

    def argument(index: int) -> Any:
        entry = plan.values[index].val
        if type(entry).__name__ in ("IntList", "TensorList", "OptionalTensorList"):
            return [None if item < 0 else values[item] for item in entry.items]
        return values[index]

    def execute(inputs: Sequence[Any]) -> list[Any]:
        for index, given in zip(plan.inputs, inputs, strict=True):
            if isinstance(given, torch.Tensor):
                values[index].copy_(given)
        for step in (entry.instr_args for entry in plan.chains[0].instructions):
            if type(step).__name__ == "KernelCall":
                _call_kernel(plan.operators[step.op_index], [argument(i) for i in step.args])
            elif type(step).__name__ == "DelegateCall":
                delegate = plan.delegates[step.delegate_index]
                blob = program.backend_delegate_data[delegate.processed.index]
                _call_delegate(bytes(blob.data), [values[index] for index in step.args])
            else:
                raise NotImplementedError("control flow around TOSA delegates is not supported")
        return [argument(index) for index in plan.outputs]

    return execute


def _value(entry: Any, file: Any, arenas: list[torch.Tensor]) -> Any:
    kind = type(entry).__name__
    if kind != "Tensor":
        names = ("int_val", "bool_val", "double_val", "string_val", "items")
        found = next((getattr(entry, name) for name in names if hasattr(entry, name)), None)
        return float(found or 0) if kind == "Double" else found
    if entry.shape_dynamism:
        raise NotImplementedError("dynamic shapes around TOSA delegates are not supported")
    dtype = getattr(torch, flatbuffer_dtype(int(entry.scalar_type)))
    tensor = torch.zeros(entry.sizes, dtype=dtype)
    if entry.allocation_info is not None:
        allocation = entry.allocation_info
        memory = arenas[allocation.memory_id][allocation.memory_offset :]
        if entry.data_buffer_idx and tensor.numel():  # A buffer with an initial value.
            memory[: tensor.nbytes] = _stored(file.mutable_data, entry)[: tensor.nbytes]
    elif entry.data_buffer_idx and tensor.numel():
        memory = _stored(file.program.constant_buffer, entry)
    elif entry.extra_tensor_info is not None and entry.extra_tensor_info.location:
        raise NotImplementedError("weights in a .ptd around TOSA delegates are not supported")
    else:
        return tensor
    strides = strides_of(tuple(entry.sizes), tuple(entry.dim_order))
    return memory[: tensor.nbytes].view(dtype).as_strided(entry.sizes, strides)


def _stored(buffers: Sequence[Any], tensor: Any) -> torch.Tensor:
    return torch.frombuffer(bytearray(buffers[tensor.data_buffer_idx].storage), dtype=torch.uint8)


def _call_kernel(operator: Any, arguments: list[Any]) -> None:
    namespace, _, name = operator.name.partition("::")
    function = find_operator(namespace, name, operator.overload or "default")
    names = [argument.name for argument in function._schema.arguments]
    function(**dict(zip(names, arguments, strict=False)))  # The last one repeats the result.


def _call_delegate(graph: bytes, tensors: list[torch.Tensor]) -> None:
    """Run a TOSA graph, which takes and returns each tensor in its memory order."""
    import tosa_reference_model as reference

    count = len(read_tosa(Span.of_bytes(graph)).blocks[0].inputs)
    laid_out = [tensor.permute(tensor.dim_order()) for tensor in tensors]
    inputs = [tensor.contiguous().numpy() for tensor in laid_out[:count]]
    outputs, status = reference.run(graph, inputs, initialize_variable_tensor_from_numpy=True)
    if status != reference.GraphStatus.TOSA_VALID:
        raise RuntimeError(f"the TOSA reference model gave {status}")
    for target, output in zip(laid_out[count:], outputs, strict=True):
        target.copy_(torch.from_numpy(output).reshape(target.shape))
