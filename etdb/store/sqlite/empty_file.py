"""Taking away the empty file of a first load that failed, unless somebody else has it open.

SQLite finds a journal by name. A connection to a deleted file would take the journal of the next
file of that name for its own, and delete it. SQLite's locks cannot prevent that, as they come only
after opening, so a lock on the folder does.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

#: `discard` locks the folder for two system calls. Whoever keeps it this long is not etdb.
_PATIENCE_SECONDS = 1.0


@contextmanager
def kept(path: Path) -> Iterator[None]:
    """Around any connection to a file that may be empty: meanwhile `discard` leaves it alone."""
    with _folder_lock(Path(os.path.realpath(path)).parent, alone=False):
        yield


def discard(path: Path) -> None:
    """Delete the file if it is empty. In doubt it stays, and the next load fills it."""
    file = Path(os.path.realpath(path))
    with _folder_lock(file.parent, alone=True) as is_held, suppress(OSError):
        if is_held and file.stat().st_size == 0:
            file.unlink()


@contextmanager
def _folder_lock(folder: Path, alone: bool) -> Iterator[bool]:
    """Whether the lock is held: some systems and folders have none."""
    with ExitStack() as stack:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            is_held = _flock(descriptor, alone)
        except OSError:
            is_held = False
        yield is_held


def _flock(descriptor: int, alone: bool) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            if alone or time.monotonic() > deadline:
                return False
            time.sleep(0.001)
        else:
            return True
