"""Read the lines of JSON that `Spool.append` wrote."""

import json
from typing import TypeVar

import msgspec

from etdb.notes import warn
from etdb.recorder.hook.spool import Spool
from etdb.text.numbers import counted

T = TypeVar("T")


def read_lines(spool: Spool, pattern: str, shape: type[T], what: str) -> list[T]:
    """Return the values in these files. A line that is cut or of another shape gets a warning."""
    values, damaged = [], 0
    for path in sorted(spool.folder.glob(pattern)):
        for line in filter(None, path.read_bytes().split(b"\n")):
            try:
                # msgspec's own parser would refuse a path whose bytes are not UTF-8.
                values.append(msgspec.convert(json.loads(line), shape))
            except (ValueError, RecursionError, msgspec.ValidationError):
                damaged += 1
    if damaged:
        warn(
            f"left out {counted(damaged, 'damaged line')} of the recorded {what}; "
            "the script may have been killed, or the disk full"
        )
    return values
