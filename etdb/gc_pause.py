"""Pause the garbage collector during loads and comparisons, but not during a user's callback.

A large graph is millions of objects that stay alive. Scanning them makes a load 40% slower.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused(
    callback: Callable[[str], None] | None = None,
) -> Iterator[Callable[[str], None]]:
    """Yield a function that calls `callback`, if any, with the collector as the user had it."""
    restore = gc.enable if gc.isenabled() else gc.disable

    def call(message: str) -> None:
        if callback is not None:
            restore()
            callback(message)
            gc.disable()

    gc.disable()
    try:
        yield call
    finally:
        restore()
