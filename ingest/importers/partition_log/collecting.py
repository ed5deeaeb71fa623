"""Collect the logs of ExecuTorch's partitioners. This needs only their loggers' names."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from etdb.ingest.backends.partitioners import Partitioner, all_partitioners
from etdb.log_listener import listening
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
        for name, partitioner in partitioners_by_logger().items():
            hear = partial(_add, reasons, partitioner)
            stack.enter_context(listening(name, partitioner.level, hear))
        yield reasons


def reasons_from(messages: Iterable[tuple[str, str]]) -> Reasons:
    """Return what `collect_reasons` would, from the logger and text of messages heard elsewhere."""
    reasons, partitioners = Reasons(f"{HEADING}\n".encode()), partitioners_by_logger()
    for name, text in messages:
        if name in partitioners:
            _add(reasons, partitioners[name], logging.makeLogRecord({"name": name, "msg": text}))
    return reasons


def partitioners_by_logger() -> dict[str, Partitioner]:
    return {name: each for each in all_partitioners() for name in each.loggers}


def _add(reasons: Reasons, partitioner: Partitioner, record: logging.LogRecord) -> None:
    if partitioner.logged(record):
        reasons.extend(f"{record.getMessage()}\n".encode(errors="replace"))
