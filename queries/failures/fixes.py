"""Say what to change for each kind and cause of failure."""

from typing import Any

from etdb.store.rows import Row
from etdb.text.numbers import counted
from etdb.values import libraries
from etdb.values.failures import FailureCause as Cause
from etdb.values.failures import FailureKind as Kind
from etdb.values.libraries import remedies

_LINK_WHOLE = (
    "with `--whole-archive` (`--no-as-needed` for a shared library, `-force_load` on Apple), or "
    "the linker drops the code that registers it."
)
_LOGGING = "`-DEXECUTORCH_ENABLE_LOGGING=ON`"
_SAME_RELEASE = "Export with the release of ExecuTorch that the device runs, or update its runtime."

#: A known check decides the fix.
_BY_CAUSE = {
    Cause.INDEX: (
        "Keep the indices within the table: check the inputs that they come from, such as token "
        "ids or positions, or export with a larger table."
    ),
    Cause.COUNT: (
        "Pass every input that `torch.export.export` was given, flattened and in that order."
    ),
    Cause.RANK: (
        "Pass a tensor with as many dimensions as the example input had; `unsqueeze(0)` adds a "
        "missing batch dimension."
    ),
    Cause.STATIC_SHAPE: (
        "Pad or resize the input to the shape that was exported, or make that dimension dynamic "
        "with `dynamic_shapes` in `torch.export.export`."
    ),
    Cause.BOUND: (
        "Pass a smaller input, or raise the bound with `torch.export.Dim(name, max=N)` in "
        "`dynamic_shapes` and export again."
    ),
    Cause.DIM_ORDER: (
        "Give each input the memory layout that it was exported with. Unless channels-last is "
        "meant, call `.contiguous()` on the inputs, and on the example inputs before exporting."
    ),
    Cause.FIXED_VALUE: (
        "Pass the value that it was exported with, as export fixes a Python scalar. To vary it, "
        "export it as a tensor."
    ),
    Cause.METHOD_POOL: (
        "Enlarge the method allocator that `MemoryManager` is given{more} "
        "(`ET_ARM_BAREMETAL_METHOD_ALLOCATOR_POOL_SIZE` in Arm's runner). Later requests may need "
        "more; `etdb memory --by part` estimates them, but can fall short, so leave a margin."
    ),
    Cause.TEMP_POOL: (
        "Give `MemoryManager` a temp allocator{at_least} "
        "(`ET_ARM_BAREMETAL_SCRATCH_TEMP_ALLOCATOR_POOL_SIZE` in Arm's runner)."
    ),
    Cause.PLANNED_POOL: (
        "Give `HierarchicalAllocator` a buffer of `MethodMeta::memory_planned_buffer_size(i)` "
        "bytes for each arena, and enlarge the pool that they come from. `etdb memory` shows what "
        "fills them."
    ),
    Cause.UNREADABLE: (
        "Copy the file to the device, and pass a path that the application may read. An Android "
        "asset has no path until it is copied to a file."
    ),
    Cause.DAMAGED: (
        "Copy the file to the device again, as binary, and compare its size and `sha256sum` with "
        "the export's."
    ),
    Cause.VERSION: _SAME_RELEASE,
    Cause.ALIGNMENT: "Align the buffer that holds the program, as with `alignas(16)`.",
    Cause.NO_METHOD: (
        "Call one of the program's methods, or export this one: `to_edge_transform_and_lower` "
        "takes a dict of programs by name. If the export has it, copy the file to the device "
        "again: one that is cut short can seem to lack it."
    ),
    Cause.MISSING_DATA: (
        "Load the .ptd of the same export with the program: `Module(pte_path, ptd_path)`, or the "
        "`named_data_map` of `Program::load_method`."
    ),
    Cause.OTHER_DATA: (
        "Use the .ptd that `write_tensor_data_to_file` wrote in the same export as the program."
    ),
    Cause.UNAVAILABLE: (
        "Run it on a device that has the hardware and driver for {backend}, or export with another "
        "`partitioner`, such as `XnnpackPartitioner()`."
    ),
    Cause.REGISTERED_TWICE: (
        "Link only one library that registers that kernel: `portable_ops_lib` or "
        "`optimized_native_cpu_ops_lib`, for example, and not both."
    ),
    Cause.REGISTRY_FULL: "Build the runtime with a larger `-DMAX_KERNEL_NUM`.",
}
_BY_KIND = {
    Kind.KERNEL: (
        "Run the eager model on the same inputs. If it fails too, correct the inputs; if not, "
        "rewrite that call to meet the kernel's check, or delegate it with a `partitioner`."
    ),
    Kind.DELEGATE: (
        "Check that the inputs have the shapes and dtypes that were exported. If they do, keep the "
        "operator that the backend refuses out of its `partitioner`."
    ),
    Kind.DELEGATE_INIT: (
        "Export with the release of ExecuTorch and of the backend's SDK that the device runs, and "
        "with `compile_specs` for that device's chip."
    ),
    Kind.EXCLUDED_DTYPE: (
        "Build the kernels again with `EXECUTORCH_SELECT_OPS_MODEL` set to this .pte, or turn off "
        "`EXECUTORCH_ENABLE_DTYPE_SELECTIVE_BUILD`."
    ),
    Kind.INPUT: "Pass an input of the shape and dtype that `torch.export.export` was given.",
    Kind.ABORT: (
        "Correct the call that this check refuses. An abort names no instruction, so to find it, "
        "run the same inputs with `etdb run --input`, or read the crash's backtrace."
    ),
    Kind.CRASH: (
        f"Run it under a debugger, on a runtime built with {_LOGGING} and "
        "`-DCMAKE_BUILD_TYPE=Debug`, and load its log."
    ),
    Kind.TIMEOUT: (
        "Allow more time with `etdb run --timeout`, or make fewer calls with `--iterations`."
    ),
    Kind.OUT_OF_MEMORY: (
        "Free some memory or raise its limit, or export a program that needs less: "
        "`etdb memory --by part` shows what takes it."
    ),
}
#: What an error code alone suggests.
_BY_CODE = {
    0x02: "Load the program's .ptd with it, if it has one.",
    0x10: "Check each input's shape against those that `etdb list` shows for the model.",
    0x12: "Check the inputs against those that `etdb list` shows for the model.",
    0x14: "Link the kernel libraries that `etdb needs` lists.",
    0x20: "Link the backends that `etdb needs` lists, and load the program's .ptd if it has one.",
    0x21: (
        "Enlarge the pools that `MemoryManager` is given; `etdb memory --by part` estimates them, "
        "but can fall short, so leave a margin."
    ),
    0x22: _BY_CAUSE[Cause.UNREADABLE],
    0x23: f"{_BY_CAUSE[Cause.DAMAGED]} {_SAME_RELEASE}",
    0x24: _BY_CAUSE[Cause.MISSING_DATA],
    0x30: _BY_KIND[Kind.DELEGATE_INIT],
}


_GET_LOG = f"To learn more, load the whole log of a runtime that was built with {_LOGGING}."
#: These depend on more than one field.
_BY_NAME = {
    "input_dtype": "Convert the input to the type that was exported{conversion}.",
    "operand_dtype": (
        "Cast that call's operands to a dtype that its kernel has, usually with "
        "`.to(torch.float32)` for values or `.to(torch.int64)` for indices, and export again."
    ),
    "result_shape": (
        "The call gave another shape than was planned for it. Pass inputs of the shapes that "
        "were exported, or declare those that vary in `dynamic_shapes` and export again."
    ),
    "standard_backend": (
        f"Build the runtime with `-D{{option}}=ON`, and link `{{library}}` {_LINK_WHOLE}"
    ),
    "other_backend": f"Link the library that registers {{backend}} {_LINK_WHOLE}",
    "standard_kernel": (
        f"Link `{{library}}` {_LINK_WHOLE} For a selective build, set "
        "`EXECUTORCH_SELECT_OPS_MODEL` to this .pte and build again."
    ),
    "other_kernel": "Link the library that has it, or write it and {registration}.",
    "unexplained": _GET_LOG,
}
#: Every fix, but those that `remedies` has for a kernel in no library.
TEMPLATES: dict[Any, str] = {
    **_BY_CAUSE,
    **_BY_KIND,
    **{code: f"{text} {_GET_LOG}" for code, text in _BY_CODE.items()},
    **_BY_NAME,
}


def fix_for(failure: Row) -> str:
    """Return what to change, for a row of the view `failure`."""
    if failure.kind == Kind.MISSING_OPERATOR:
        return _supply_kernel(failure.op)
    requested, available = failure.requested_bytes, failure.available_bytes
    lacking = requested - available if requested and available is not None else 0
    return TEMPLATES[_key(failure)].format(
        backend=failure.backend,
        library=failure.backend_library,
        option=failure.backend_option,
        conversion=f", as with `.to(torch.{failure.dtype})`" if failure.dtype else "",
        more=f" by at least {counted(lacking, 'byte')}" if lacking > 0 else "",
        at_least=f" of at least {counted(requested, 'byte')}" if requested else "",
    )


def _supply_kernel(kernel: str) -> str:
    if libraries.kernel_availability(kernel) == libraries.MISSING:
        return remedies.fix_for(kernel)
    if library := libraries.kernel_libraries().get(kernel):
        return TEMPLATES["standard_kernel"].format(library=library)
    return TEMPLATES["other_kernel"].format(registration=remedies.registration(kernel))


def _key(failure: Row) -> object:
    kind, cause = Kind(failure.kind), failure.cause and Cause(failure.cause)
    if kind is Kind.MISSING_BACKEND and cause is None:
        return "standard_backend" if failure.backend_library else "other_backend"
    if cause is Cause.DTYPE:
        return "input_dtype" if kind is Kind.INPUT else "operand_dtype"
    if cause in (Cause.STATIC_SHAPE, Cause.RANK) and kind in (Kind.KERNEL, Kind.DELEGATE):
        return "result_shape"
    if cause:
        return cause
    if kind in _BY_KIND:
        return kind
    return failure.error_code if failure.error_code in _BY_CODE else "unexplained"
