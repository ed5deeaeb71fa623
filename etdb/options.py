"""The choices of the load and export options, and the files that options name."""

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


def require_choice(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}")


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
