"""Notes that go with an answer: what was assumed, chosen, skipped or left unknown.

They are sent to the `etdb` logger. The command line prints all of them on stderr. In Python,
warnings reach stderr unless logging is configured otherwise, and plain notes stay quiet.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

logger = logging.getLogger("etdb")

_collected: ContextVar[dict[str, int] | None] = ContextVar("collected", default=None)


def note(message: str) -> None:
    """Log something that helps to read the answer."""
    log_note(logging.INFO, message)


def warn(message: str) -> None:
    """Log something without which the answer could mislead."""
    log_note(logging.WARNING, message)


def log_note(level: int, message: str) -> None:
    collected = _collected.get()
    if collected is None:
        logger.log(level, "%s", message)
    else:
        collected[message] = level


@contextmanager
def collect_notes() -> Iterator[dict[str, int]]:
    """Collect this thread's notes with their levels, instead of logging them."""
    collected: dict[str, int] = {}
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
