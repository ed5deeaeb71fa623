"""Listen to a logger without changing what it prints. This needs only the standard library."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def listening(name: str, level: int, hear: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    """Give `hear` a logger's records from `level` up, and pass on those that it would have let by.

    No level is changed. Vulkan uses the root logger, whose level is that of most other loggers
    too, and each partitioner sets a level of its own when it is imported.
    """
    logger = logging.getLogger(name)
    was_enabled, pass_on = logger.isEnabledFor, logger.handle

    def is_enabled(asked: int) -> bool:
        return asked >= level or was_enabled(asked)

    def handle(record: logging.LogRecord) -> None:
        hear(record)
        if was_enabled(record.levelno):
            pass_on(record)

    attributes = vars(logger)
    overrides = {"isEnabledFor": is_enabled, "handle": handle}
    outer = {key: attributes[key] for key in overrides if key in attributes}
    attributes.update(overrides)
    try:
        yield
    finally:
        for key in overrides:
            attributes.pop(key, None)
        attributes.update(outer)
