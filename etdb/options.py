"""The choices of the load and export options, the export stages, and files that options name."""

import os
from collections.abc import Collection

from etdb.errors import InputError, UsageError
from etdb.text.decoding import decode_text
from etdb.text.paths import expand_home

TIME_UNITS = ("ns", "us", "ms", "s", "cycles")
#: Each format is a module of etdb.export, with `_` for `-`, and is picked by these extensions.
EXPORT_TO = {
    "csv": (),
    "xlsx": (".xlsx",),
    "perfetto": (".pftrace", ".perfetto-trace", ".json"),
    "parquet": (".parquet",),
    "model-explorer": (),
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


def read_option_file(path: str | os.PathLike[str], what: str, max_mib: int) -> str:
    """Return the text of a small file that an option names, such as `what="a layer mapping"`."""
    file, limit = os.fspath(path), max_mib << 20
    try:
        with expand_home(file).open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise InputError(file, f"cannot be read: {error.strerror}") from error
    if len(data) > limit:
        raise InputError(file, f"is over {max_mib} MiB, which is too large for {what}")
    return decode_text(data)
