"""Reading a number of bytes as people write it."""

import re

from etdb.errors import UsageError

_BYTES = re.compile(r"(\d[\d_]*(?:\.\d+)?) ?(?:([kmg])(ib|b)?|b)?", re.IGNORECASE)


def parse_bytes(size: int | str) -> int:
    """`2MB` is 2,000,000. `2MiB`, and `2M` as in a linker script, are 2,097,152."""
    found = _BYTES.fullmatch(str(size).strip())
    if found is None:
        raise UsageError(f"{size!r} is not a size; write it as 524288, 512KiB or 2MB")
    number, prefix, suffix = found.groups(default="")
    base = 1000 if suffix.lower() == "b" else 1024
    power = " kmg".index(prefix.lower() or " ")
    return int(float(number.replace("_", "")) * base**power)
