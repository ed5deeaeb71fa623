"""Collect the logs of ExecuTorch's partitioners. This needs only their loggers' names."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from etdb.ingest.backends.partitioners import Partitioner, all_partitioners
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
    """Collect why partitioners reject nodes, for `Database.fallbacks`.

        with etdb.collect_reasons() as reasons:
            edge = to_edge_transform_and_lower(...)
        db.load(edge.to_executorch(), reasons, model="mv2")

    It hears XNNPACK, Vulkan, Core ML, QNN and Arm. It needs no logging set-up, prints nothing more
    than before, and leaves logging as it was.
    """
    reasons = Reasons(f"{HEADING}\n".encode())
    with ExitStack() as stack:
        for partitioner in all_partitioners():
            for logger in map(logging.getLogger, partitioner.loggers):
                stack.enter_context(_listening(logger, partitioner, reasons))
        yield reasons


@contextmanager
def _listening(
    logger: logging.Logger, partitioner: Partitioner, reasons: Reasons
) -> Iterator[None]:
    """Copy the partitioner's records, and pass on only those that the logger would have let by.

    No level is changed. Vulkan uses the root logger, whose level is that of most other loggers
    too, and each partitioner sets a level of its own when it is imported.
    """
    was_enabled, pass_on = logger.isEnabledFor, logger.handle

    def is_enabled(level: int) -> bool:
        return level >= partitioner.level or was_enabled(level)

    def handle(record: logging.LogRecord) -> None:
        if partitioner.logged(record):
            reasons.extend(f"{record.getMessage()}\n".encode(errors="replace"))
        if was_enabled(record.levelno):
            pass_on(record)

    attributes = vars(logger)
    overrides = {"isEnabledFor": is_enabled, "handle": handle}
    outer = {name: attributes[name] for name in overrides if name in attributes}
    attributes.update(overrides)
    try:
        yield
    finally:
        for name in overrides:
            attributes.pop(name, None)
        attributes.update(outer)
