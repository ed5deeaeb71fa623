"""Telling the user why nothing seems to happen."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context

from etdb.notes import note

QUIET_SECONDS = 3.0


@contextmanager
def waiting_for(name: str) -> Iterator[None]:
    """Around a wait for the lock of this database: say so once, if it lasts."""
    message = f"{name}: waiting for another process to finish with it; Ctrl-C gives up"
    timer = threading.Timer(QUIET_SECONDS, copy_context().run, [note, message])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
