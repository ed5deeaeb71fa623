"""Collect the logs of ExecuTorch's partitioners. This needs only their loggers' names."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from etdb.ingest.backends.partitioners import all_partitioners
from etdb.notes import warn
from etdb.text.paths import expand_home

#: The first line of what is collected, by which it is recognised even if nothing follows.
HEADING = "Partitioner log, collected by etdb"


class Reasons(bytearray):
    """The partitioners' log, in UTF-8. `Database.load` takes it like any other bytes."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to a file that `etdb load` reads."""
        expand_home(path).write_bytes(self)

    def __str__(self) -> str:
        return self.decode()


@contextmanager
def collect_reasons() -> Iterator[Reasons]:
    """Collect why XNNPACK's and Arm's partitioners reject nodes, for `Database.fallbacks`.

        with etdb.collect_reasons() as reasons:
            edge = to_edge_transform_and_lower(...)
        db.load(edge.to_executorch(), reasons, model="mv2")

    It needs no logging set-up, prints nothing more than before, and leaves logging as it was.
    """
    if logging.root.manager.disable >= logging.DEBUG:
        warn("logging.disable() is in force, so the partitioners' reasons may not be collected")
    reasons = Reasons(f"{HEADING}\n".encode())
    with ExitStack() as stack:
        for partitioner in all_partitioners():
            for logger in map(logging.getLogger, partitioner.loggers):
                stack.enter_context(_listening(logger, partitioner.level, reasons))
        yield reasons


@contextmanager
def _listening(logger: logging.Logger, level: int, reasons: Reasons) -> Iterator[None]:
    own_level, was_disabled, handlers = logger.level, logger.disabled, list(logger.handlers)

    def is_wanted(level: int) -> bool:
        usual = own_level or (logger.parent or logging.root).getEffectiveLevel()
        return level >= usual and not was_disabled

    def listen(record: logging.LogRecord) -> bool:
        reasons.extend(f"{record.getMessage()}\n".encode(errors="replace"))
        return is_wanted(record.levelno)

    logger.setLevel(min(level, logger.getEffectiveLevel()))
    logger.disabled = False
    # A filter sees each record before any handler does. First, so that collectors can nest.
    logger.filters.insert(0, listen)
    try:
        yield
    finally:
        logger.removeFilter(listen)
        logger.setLevel(own_level)
        logger.disabled = was_disabled
        if not is_wanted(level):
            # Arm opens a report file when it finds its logger enabled, and never closes it.
            for handler in set(logger.handlers) - set(handlers):
                logger.removeHandler(handler)
                handler.close()
