"""Notes that go with an answer: what was assumed, chosen, skipped or left unknown.

They are sent to the `etdb` logger. The command line prints all of them on stderr. In Python,
warnings reach stderr unless logging is configured otherwise, and plain notes stay quiet.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec

from etdb.errors import CheckError

if TYPE_CHECKING:
    import pandas as pd

Arguments = ParamSpec("Arguments")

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


def keeps_warnings(query: Callable[Arguments, pd.DataFrame]) -> Callable[Arguments, pd.DataFrame]:
    """Make a query list its warnings in its frame's `attrs["warnings"]`, besides logging them."""

    @wraps(query)
    def ask(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> pd.DataFrame:
        frame = None
        try:
            with collect_notes() as notes:
                frame = query(*arguments, **keywords)
            return frame
        except CheckError as error:
            frame = error.results
            raise
        finally:
            for message, level in notes.items():
                log_note(level, message)
            if frame is not None:
                warnings = [message for message in notes if notes[message] >= logging.WARNING]
                listed = [*frame.attrs.get("warnings", ()), *warnings]
                frame.attrs["warnings"] = list(dict.fromkeys(listed))

    return ask
