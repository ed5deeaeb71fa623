"""The choices of the load and export options, and the names of the export stages."""

from collections.abc import Collection

from etdb.errors import UsageError

TIME_UNITS = ("ns", "us", "ms", "s", "cycles")
#: Each format is a module of etdb.export, and is picked by these extensions.
EXPORT_TO = {
    "csv": (),
    "xlsx": (".xlsx",),
    "perfetto": (".pftrace", ".perfetto-trace", ".json"),
    "parquet": (".parquet",),
}

#: The steps of an export, in order. ExecuTorch records edge_after_transform if passes were given.
STAGES = ("aten", "quantized", "edge", "edge_after_transform", "lowered", "final")
#: The name prefix of a stage that holds one partition's TOSA graph.
TOSA_STAGE = "tosa:"
#: The operator that stands for a delegate from the stage `lowered` on.
DELEGATE_CALL = "higher_order.executorch_call_delegate"


def require_choice(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}")


def stage_order(name: str) -> tuple[int, str]:
    """Return a sort key: export stages in order, then the user's own stages by name."""
    return STAGES.index(name) if name in STAGES else len(STAGES), name
