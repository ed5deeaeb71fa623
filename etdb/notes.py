"""Notes that go with an answer: what was assumed, chosen, skipped or left unknown.

They are sent to the `etdb` logger. The command line prints all of them on stderr. In Python,
warnings reach stderr unless logging is configured otherwise, and plain notes stay quiet.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

logger = logging.getLogger("etdb")

_held: ContextVar[dict[str, int] | None] = ContextVar("held", default=None)


def note(message: str) -> None:
    """Log something that helps to read the answer."""
    tell(logging.INFO, message)


def warn(message: str) -> None:
    """Log something without which the answer could mislead."""
    tell(logging.WARNING, message)


def tell(level: int, message: str) -> None:
    held = _held.get()
    if held is None:
        logger.log(level, "%s", message)
    else:
        held[message] = level


@contextmanager
def held_back() -> Iterator[dict[str, int]]:
    """Collect this thread's notes with their levels, instead of logging them."""
    held: dict[str, int] = {}
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)
