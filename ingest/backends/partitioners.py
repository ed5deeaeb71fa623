"""What etdb knows of backends' partitioners: how they log their reasons, and what they refuse."""

import logging
from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name

from etdb.ingest.backends.refusals import Remedy
from etdb.ingest.decoding.log_lines import Line
from etdb.ingest.records.partition_log import PartitionLog

_ARM = "etdb.ingest.backends.arm.log:ArmPartitioner"
#: By the backend's id.
PARTITIONERS = {
    "XnnpackBackend": "etdb.ingest.backends.xnnpack.log:XnnpackPartitioner",
    "VulkanBackend": "etdb.ingest.backends.vulkan.log:VulkanPartitioner",
    "CoreMLBackend": "etdb.ingest.backends.coreml.log:CoreMLPartitioner",
    "QnnBackend": "etdb.ingest.backends.qnn.log:QnnPartitioner",
    "TOSABackend": _ARM,
    "EthosUBackend": _ARM,
    "VgfBackend": _ARM,
}


class Partitioner:
    """One backend's partitioner. Each is in the module `log` of its backend's package."""

    #: What people call it, for messages.
    title: str
    #: The loggers that give its reasons, and the level at which they do.
    loggers: Sequence[str]
    level = logging.INFO
    #: Wherever a terminal wrapped one of its messages, one of these is whole.
    hints: Sequence[str]
    #: How its messages begin, so that this is not taken for part of a time stamp.
    openings: Sequence[str] = ()

    #: Operators that it judges before the export decomposes them, and keeps whole if it can.
    preserved_ops: frozenset[str] = frozenset()

    # What it refuses without a word, or may. A reason is inferred from these.
    #: The only operators that it takes, without their namespaces; None if they are not listed.
    supported_ops: frozenset[str] | None = None
    #: Whether it is known never to look inside a `cond`, `map` or loop.
    skips_branches = False
    #: Operators that it never takes.
    refused_ops: frozenset[str] = frozenset()
    #: The only dtypes that it takes, quantization aside; None if they are not listed.
    dtypes: frozenset[str] | None = None

    #: What to change so that it takes an operator. The first that fits is given.
    remedies: Sequence[Remedy] = ()

    def may_take(self, op: str) -> bool:
        """Return whether an operator, such as aten.add.Tensor, is not known to be unsupported."""
        is_listed = self.supported_ops is None or op.partition(".")[2] in self.supported_ops
        return is_listed and op not in self.refused_ops

    def logged(self, record: logging.LogRecord) -> bool:
        """Return whether a record of one of its loggers is its own, and not the application's."""
        return True

    def wrote(self, text: str) -> bool:
        """Return whether the text holds its reasons, or says that there are none."""
        raise NotImplementedError

    def read(self, lines: Sequence[Line]) -> PartitionLog:
        """Read its messages, among any other output. May raise `FormatError`."""
        raise NotImplementedError


def partitioner_of(backend: str) -> Partitioner | None:
    return _create(PARTITIONERS[backend]) if backend in PARTITIONERS else None


def all_partitioners() -> list[Partitioner]:
    return [_create(entry) for entry in dict.fromkeys(PARTITIONERS.values())]


@cache
def _create(entry: str) -> Partitioner:
    partitioner: Partitioner = resolve_name(entry)()
    return partitioner
