"""Name an option in a message as the reader would type it: a keyword, or a command's flag."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

_use_flags = False  # Not a ContextVar, since the browser's threads must see it too.


def option(keyword: str, value: object = None, flag: str | None = None) -> str:
    """Return `time_unit="us"` in Python, and `--time-unit us` in a command.

    Give `flag` where it is not the keyword with dashes. Call this when the message is made: a
    module's constant would keep the form of the moment at which it was imported.
    """
    if _use_flags:
        flag = flag or "--" + keyword.replace("_", "-")
        return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value
    return f"{keyword}=" if value is None else f"{keyword}={text}"


@contextmanager
def options_as_flags() -> Iterator[None]:
    """Make messages name flags while a command runs."""
    global _use_flags
    before, _use_flags = _use_flags, True
    try:
        yield
    finally:
        _use_flags = before
