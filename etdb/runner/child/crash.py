"""Save the profile of a call that crashes: its last event shows which instruction was running."""

import ctypes
import os
import signal
from collections.abc import Callable

from etdb.runner import job

_SIGNAL_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int)
_handlers: list[object] = []  # C holds only their addresses.


def dump_at_crash(save_dump: Callable[[], None]) -> None:
    """Call `save_dump` at a crash, and then crash.

    Python's own handlers run only once the runtime returns, so this installs one through C. It
    can hang, as when another thread crashes, so use it only to repeat a job that has crashed.
    """

    def handle(number: int) -> None:
        signal.signal(number, signal.SIG_DFL)
        save_dump()
        os.kill(os.getpid(), number)

    _handlers.append(handler := _SIGNAL_HANDLER(handle))
    for name in job.CRASH_SIGNALS:
        ctypes.CDLL(None).signal(signal.Signals[name].value, handler)
