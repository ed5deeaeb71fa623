"""The backend interface. The defaults suit a backend of which nothing is known."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from etdb.ingest.decoding.span import Span
from etdb.ingest.records.graph import Graph
from etdb.ingest.records.ops import Op
from etdb.ingest.records.program import BackendOp, BlobConstant
from etdb.store.rows import Row


class EventLink(NamedTuple):
    """What one backend event timed: operators, a conversion or, with neither, something unknown."""

    operators: Sequence[Op] = ()
    is_conversion: bool = False  # Of a type or a layout, and added by the backend.


class EventMismatchError(Exception):
    """A delegate's events do not match its blob or its delegate map."""


class Backend:
    """What etdb knows about one backend. A method that reads a blob may raise `FormatError`.

    `events` are rows of `event`, and `names` their names. `operators` are the graph's operators in
    one delegate, in order, and `ops` the operations in its blob.
    """

    #: False if its events are known never to lie within one another, totals aside.
    may_nest = True
    #: True if it writes each event exactly once in each call.
    writes_each_once = False

    def decoded_bytes(self, blob: Span) -> int:
        """Return how much of a blob the methods below may read."""
        return 0

    def read_ops(self, blob: Span) -> list[BackendOp]:
        """Return the operations in a compiled blob."""
        return []

    def read_graph(self, blob: Span) -> Graph | None:
        """Return the TOSA graph in a compiled blob."""
        return None

    def scratch_bytes(self, blob: Span) -> int | None:
        """Return the working memory that a blob asks for."""
        return None

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        """Return the hardware or specification that the blob was compiled for."""
        return None

    def sections(self, blob: Span) -> list[tuple[str, Span]]:
        """Return a blob's named, disjoint parts, such as "weights"."""
        return []

    def constants(self, blob: Span) -> list[BlobConstant]:
        """Return the constants that a blob's operations read."""
        return []

    def wrote(self, events: Sequence[Row]) -> bool:
        """Return whether a delegate call's events follow this backend's conventions."""
        return False

    def kernel(self, name: str) -> str:
        """Return the name under which to show an event."""
        return name

    def time_unit(self, event: Row) -> str | None:
        """Return the unit of an event's ticks, if that is not the run's."""
        return None

    def is_total(self, name: str) -> bool:
        """Return whether an event covers others, so that it would count their time twice."""
        return False

    def link(
        self, names: Sequence[str], ops: Sequence[BackendOp], operators: Sequence[Op]
    ) -> list[EventLink]:
        """Link each event, if the record has no map for them. May raise `EventMismatchError`."""
        return [EventLink() for _ in names]

    def contradiction(self, names: Sequence[str], ops: Sequence[BackendOp]) -> str | None:
        """Return why the events clearly come from another blob, or None."""
        return None

    def foreign_op(self, ops: Sequence[BackendOp], operators: Sequence[Op]) -> BackendOp | None:
        """Return an operation of the blob that cannot have been made from the graph's operators."""
        return None
