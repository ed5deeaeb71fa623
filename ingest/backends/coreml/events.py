"""Read Core ML's events: one for each operation, named `output:op`, with JSON as its metadata."""

import re
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from etdb.ingest.backends.base import BackendCall, EventLink, OffAccelerator, StatedOperator
from etdb.ingest.backends.coreml.blob import graph_name
from etdb.ingest.backends.coreml.sources import find_sources
from etdb.ingest.records.kernels import op_family
from etdb.ingest.records.ops import Op
from etdb.ingest.records.program import BackendOp
from etdb.text.numbers import counted

_ENGINE = "NE"
_UNITS = {_ENGINE: "Neural Engine", "GPU": "GPU", "CPU": "CPU"}
#: The values of the compile spec `compute_units` that rule out the Neural Engine.
_WITHOUT_ENGINE = (b"cpu_only", b"cpu_and_gpu")
_SPECS = "`CoreMLBackend.generate_compile_specs`"
#: The families of the casts that a model asks for itself.
_CASTS = ("_to", "to", "type_as")
_OWN_CAST = re.compile(r"(aten|dim_order_ops)__to_\w*copy_default(_\d+)?(_cast_fp16)?")


class ComputePlan(Struct, rename="camel"):
    """Where Core ML planned to run an operation."""

    preferred_compute_unit: str
    supported_compute_units: list[str] = []


def read_plan(metadata: bytes | None) -> ComputePlan | None:
    try:
        return msgspec.json.decode(metadata or b"", type=ComputePlan)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def read_name(name: str) -> tuple[str, str]:
    """Return an event's output and operation.

    One that has no debug symbol has the operation's compiled name, such as `ios17.conv`.
    """
    output, _, op = name.rpartition(":")
    return output, op.rpartition(".")[2]


def contradiction(names: Sequence[str], ops: Sequence[BackendOp]) -> str | None:
    """Say so if the model lacks most of the events' outputs. Its compiler may have added a few."""
    held = {op.output_name for op in ops}
    ran = [output for output, op in map(read_name, names) if not op.startswith("const")]
    lacking = [output for output in ran if output not in held]
    if not ops or 2 * len(lacking) <= len(ran):
        return None
    return f"ran {counted(len(ran), 'operation')}, but its model lacks {len(lacking):,} of them"


def link_events(call: BackendCall) -> list[EventLink]:
    sources = find_sources(call.ops, call.operators, call.handles)
    compiled = {
        (op.output_name, op.op): (op, own) for op, own in zip(call.ops, sources, strict=True)
    }
    plans = [read_plan(call.metadata.get(name)) for name in call.names]
    has_engine = any(_ENGINE in plan.supported_compute_units for plan in plans if plan)
    links = []
    for name, plan in zip(call.names, plans, strict=True):
        output, kind = read_name(name)
        op, operators = compiled.get((output, kind), (None, ()))
        unit = _UNITS.get(plan.preferred_compute_unit) if plan else None
        if kind == "cast" and _is_added_cast(output, operators):
            links.append(EventLink(is_conversion=True, compute_unit=unit))
            continue
        stated = StatedOperator(kind, graph_name(output), op and op.shape) if output else None
        why = _why_off_engine(call, plan, op, kind, has_engine) if plan and unit else None
        links.append(EventLink(operators, compute_unit=unit, stated=stated, off_accelerator=why))
    return links


def _is_added_cast(output: str, operators: Sequence[Op]) -> bool:
    """Return whether coremltools added it, to compute in a type other than the graph's."""
    if operators:
        return not any(op_family(operator.op) in _CASTS for operator in operators)
    return not _OWN_CAST.fullmatch(output)


def _why_off_engine(
    call: BackendCall, plan: ComputePlan, op: BackendOp | None, name: str, has_engine: bool
) -> OffAccelerator | None:
    if plan.preferred_compute_unit == _ENGINE:
        return None
    if (units := call.compile_specs.get("compute_units")) in _WITHOUT_ENGINE:
        return OffAccelerator(
            f"the compile spec compute_units={units.decode()} rules out the Neural Engine",
            f"Pass `compute_unit=coremltools.ComputeUnit.ALL` or `CPU_AND_NE` to {_SPECS}.",
        )
    if _ENGINE in plan.supported_compute_units:
        return OffAccelerator(
            "the Neural Engine supports each such operation, but Core ML chose otherwise, "
            "as it may to avoid moving data between units",
            f"Try `compute_unit=coremltools.ComputeUnit.CPU_AND_NE` in {_SPECS}, which rules out "
            "the GPU, and compare the runs with `etdb diff`.",
        )
    if call.compile_specs.get("model_compute_precision") == b"float32":
        return OffAccelerator(
            "the Neural Engine does not compute in float32",
            f"Pass `compute_precision=coremltools.precision.FLOAT16` to {_SPECS}.",
        )
    if not plan.supported_compute_units:
        return OffAccelerator(
            "the dump does not say whether the Neural Engine supports the operation",
            f"Open the model in Xcode's performance report, to see which units support `{name}`.",
        )
    if not has_engine:
        return OffAccelerator(
            "the Neural Engine supports none of the delegate, or the device has none",
            "Profile on a device that has a Neural Engine. If this one has, export with static "
            "shapes: leave out `dynamic_shapes`.",
        )
    in_type = f" in {op.dtype}" if op and op.dtype not in (None, "fp16") else ""
    return OffAccelerator(
        f"the Neural Engine does not support the operation{in_type} with these arguments",
        f"Give `{name}` float16 tensors with static shapes and at most five dimensions, or "
        "replace it.",
    )
