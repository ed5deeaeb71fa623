"""An msprobe dump or an eager capture: snapshots, with the extra fields needed to store them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct

from etdb.ingest.decoding.span import Span, Tensor
from etdb.values.snapshots import CallNode, CallValue, Snapshot

ROOT_NAME = "DefaultModel"


class MissingElementsError(Exception):
    """A value's elements were recorded, but cannot be read. The message says why."""


class RecordedValue(CallValue):
    #: Gives the elements in their own type, or raises `MissingElementsError`.
    elements: Callable[[], Tensor] | None = None


class RecordedNode(CallNode):
    stack_trace: str | None = None  # As Python prints it.


class Snapshots(Struct, frozen=True):
    #: Each is read on demand, as a long training run would not fit in memory.
    snapshots: Sequence[Callable[[], Snapshot]]


class Capture(Struct, frozen=True):
    """One call of an eager model."""

    class_name: str
    digest: str
    snapshot: Snapshot


@dataclass(frozen=True, eq=False, repr=False)
class Fingerprint(Span):
    """A span with a hash, size and path but no bytes, for a recording that is not a single file."""

    digest: str = field(kw_only=True)

    @cached_property
    def sha256(self) -> str:
        return self.digest
