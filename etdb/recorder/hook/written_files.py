"""Note which files a script writes, so that a program can be named after its file.

A script usually writes `program.buffer` itself, so no call of ExecuTorch's sees the path.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from etdb.recorder.hook.spool import LOGGERS, WRITTEN, Spool

_EVENTS = frozenset(("open", "os.rename"))
_spools: list[Spool] = []


@contextmanager
def noting_written_files(spool: Spool) -> Iterator[None]:
    _add_audit_hook()
    _spools.append(spool)
    try:
        yield
    finally:
        _spools.remove(spool)


@cache  # Python cannot remove an audit hook, so all blocks share one.
def _add_audit_hook() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and _spools:
        with suppress(Exception):  # An error here would make the script's `open` fail.
            if event == "os.rename":
                _note(arguments[1])
            elif arguments[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(arguments[0], int):
                _note(arguments[0])


def _note(file: str | bytes) -> None:
    path = Path(os.fsdecode(file)).absolute()
    if not (path.parent / LOGGERS).exists():  # Skip every spool: recorders can be nested.
        for spool in _spools:
            spool.append(f"{os.getpid()}{WRITTEN}", str(path))
