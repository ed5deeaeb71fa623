"""Tell the user when a command is waiting for a database's lock."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context

from etdb.notes import note

QUIET_SECONDS = 3.0


@contextmanager
def waiting_for(name: str) -> Iterator[None]:
    """Log one note if the block, which waits for this database's lock, takes long."""
    message = f"{name}: waiting for another process to finish with it; Ctrl-C gives up"
    timer = threading.Timer(QUIET_SECONDS, copy_context().run, [note, message])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
