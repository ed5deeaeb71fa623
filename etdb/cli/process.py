"""Making a whole process behave, whatever its streams are and wherever Ctrl-C lands."""

import _thread
import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_OBJECTS_BETWEEN_SCANS = 2_000_000
_ctrl_c = threading.Event()


def was_interrupted() -> bool:
    """Libraries turn KeyboardInterrupt into errors of their own, above all while they import."""
    return _ctrl_c.is_set()


@contextmanager
def whole_process() -> Iterator[None]:
    # There is no garbage among the objects that imports make, so look for it far less often.
    gc.set_threshold(_OBJECTS_BETWEEN_SCANS)
    _replace_closed_streams()
    # A job in the background is meant to stay deaf.
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _interrupt)
    sys.unraisablehook = _interrupt_again
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)  # The work is done by then.


def _replace_closed_streams() -> None:
    """After `>&-` the stream is None, and the next file to be opened would get its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode, errors="replace"))  # noqa: SIM115


def _interrupt(*_: object) -> None:
    _ctrl_c.set()
    raise KeyboardInterrupt


def _interrupt_again(unraisable: Any) -> None:
    """In a finalizer or an import's callback, Python would print the exception and carry on."""
    if issubclass(unraisable.exc_type, KeyboardInterrupt):
        threading.Timer(0.01, _thread.interrupt_main).start()
    elif not was_interrupted():  # An object that was cut short may well fail to clean up.
        sys.__unraisablehook__(unraisable)
