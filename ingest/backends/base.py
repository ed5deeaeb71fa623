"""The backend interface. The defaults suit a backend of which nothing is known."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from etdb.ingest.decoding.span import Span
from etdb.ingest.records.counters import Counter
from etdb.ingest.records.graph import Graph
from etdb.ingest.records.ops import Op
from etdb.ingest.records.program import BackendOp, BlobConstant
from etdb.store import ram
from etdb.store.rows import Row

#: See `AlignmentBudget`. It is enough for 2,000 nodes whose events have no names.
MAX_PAIRINGS = 2_500_000


class BackendCall(Struct, frozen=True):
    """One delegate call, and what the files say of it. A field is empty if no file gives it."""

    names: Sequence[str]  # Of the events to link, in order.
    ops: Sequence[BackendOp] = ()  # The operations in its blob.
    operators: Sequence[Op] = ()  # The graph's operators that it runs, in the graph's order.
    handles: Sequence[int] = ()  # Their debug handles, in the order of the partition.
    metadata: Mapping[str, bytes] = {}  # By event name: that of the event's first sample.
    compile_specs: Mapping[str, bytes] = {}


class StatedOperator(NamedTuple):
    """An operator as an event describes it, for when the graph's operator is not known."""

    op: str  # Such as aten.convolution.default.
    name: str  # Unique in the delegate. Events that share it are one row by operator.
    shape: tuple[int, ...] | None = None  # Of its result.


class OffAccelerator(NamedTuple):
    """Why an event did not run on its backend's accelerator, and what to change."""

    why: str
    fix: str


class EventLink(NamedTuple):
    """What one backend event timed: operators, a conversion or, with neither, something unknown."""

    operators: Sequence[Op] = ()
    is_conversion: bool = False  # Of a type or a layout, and added by the backend.
    is_inference: bool = True  # If False it is left out, and the call's rest counts as profiling.
    compute_unit: str | None = None  # Such as CPU or GPU, for a backend that uses several.
    stated: StatedOperator | None = None
    note: str | None = None  # Why it has no operators.
    off_accelerator: OffAccelerator | None = None
    overhead: str | None = None  # What the backend did, if that is of no layer: "resizing".


class MemoryUse(NamedTuple):
    """Memory that a backend takes for one delegate. Uses of one kind become one part of the RAM."""

    kind: str  # Follows the backend's title in the part's name: "workspace".
    size_bytes: int | None
    basis: str  # This and `lifetime` are constants of `etdb.store.ram`.
    lifetime: str
    reason: str  # What it holds, or why its size is unknown.
    backend_op_position: int | None = None  # The operation that needs the most of it.

    @classmethod
    def scratch(cls, size: int) -> "MemoryUse":
        """Return an NPU's working memory, of the size that its blob states."""
        reason = "the most that one call takes from the temporary allocator"
        return cls(ram.SCRATCH, size, ram.STATED, ram.SHARED, reason)

    @classmethod
    def unknown(cls, reason: str, kind: str = "memory") -> "MemoryUse":
        return cls(kind, None, ram.UNKNOWN, ram.KEPT, reason)


class EventMismatchError(Exception):
    """A delegate's events do not match its blob or its operators."""


class AlignmentBudget:
    """Limits the search for a call's alignment, which is quadratic if the events say little."""

    def __init__(self) -> None:
        self._left = MAX_PAIRINGS

    def spend(self, pairings: int) -> None:
        """Charge for trying an event at so many places in the blob."""
        self._left -= pairings
        if self._left < 0:
            raise EventMismatchError("its events fit its blob in too many ways to try")


class Backend:
    """What etdb knows about one backend. A method that reads a blob may raise `FormatError`.

    `events` are rows of `event`, each with the `metadata` of its first sample. Other parameters
    are as the fields of `BackendCall`.
    """

    #: What people call it, for messages.
    title: str | None = None
    #: True if `wrote` takes no other backend's events for its own, so that a dump alone names it.
    is_named_by_events = False
    #: False if its events are known never to lie within one another, totals aside.
    may_nest = True
    #: True if it writes each event exactly once in each call.
    writes_each_once = False
    #: Whether the keys of the record's delegate map are its events' names. If so, the map gives
    #: operators to the events that `link_events` leaves without. If None, only a map that fits
    #: throughout is used.
    map_names_events: bool | None = None
    #: True if its events' times are estimates, and only the whole call is measured.
    estimates_times = False
    #: The step to which its timer rounds each event down, if it does.
    timer_step_ms: float | None = None
    #: If it counts cycles of its own clock: the events that give one total in cycles and as a time.
    #: A run's clock rate is then that clock's, and says nothing of the runtime's ticks.
    clock_totals: tuple[str, str] | None = None
    #: True if all the values that it logs are in its own types and layouts, and cannot be compared.
    logs_raw_values = False
    #: True if it is for microcontrollers, where the program stays in flash and is read in place.
    runs_from_flash = False

    def locate(self, blob: Span, named_data: Mapping[str, Span]) -> Span:
        """Return the blob that the methods below read, as a delegate's may only refer to it."""
        return blob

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

    def memory(self, compile_specs: Mapping[str, bytes], blob: Span) -> list[MemoryUse]:
        """Return all the memory that it takes for a delegate, with any of the blob it keeps."""
        return [MemoryUse.unknown("its blobs do not say what it takes for weights and tensors")]

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        """Return the hardware or specification that the blob was compiled for."""
        return None

    def sections(self, blob: Span) -> list[tuple[str, Span]]:
        """Return a blob's named, disjoint parts, such as "weights"."""
        return []

    def constants(self, blob: Span) -> list[BlobConstant]:
        """Return the constants that a blob's operations read."""
        return []

    def sources(
        self, ops: Sequence[BackendOp], operators: Sequence[Op], handles: Sequence[int]
    ) -> list[Sequence[Op]] | None:
        """Return the operators that each operation was made from, if its handle does not say."""
        return None

    def wrote(self, events: Sequence[Row]) -> bool:
        """Return whether a delegate call's events follow this backend's conventions."""
        return False

    def kernel(self, name: str) -> str:
        """Return the name under which to show an event."""
        return name

    def time_units(self, events: Sequence[Row]) -> list[str | None]:
        """Return the unit of each event's ticks, or None where it is the run's.

        "count" or "bytes" makes an event a counter, which no answer shows as a time.
        """
        return [None] * len(events)

    def counter(self, name: str, unit: str, values: Sequence[int]) -> Counter:
        """Sum up a counter, or a total in a unit of its own, from its value in each iteration."""
        return Counter(name, sum(values), unit, len(values))

    def is_total(self, name: str) -> bool:
        """Return whether an event covers others, so that it would count their time twice."""
        return False

    def link_events(self, call: BackendCall) -> list[EventLink]:
        """Return a link for each of the call's events. May raise `EventMismatchError`."""
        return [EventLink() for _ in call.names]

    def altered_values(
        self, event_handles: Mapping[str, set[int]], operators: Sequence[Op]
    ) -> set[str]:
        """Return the mapped events whose logged values it may have transposed or rescaled."""
        return set(event_handles) if self.logs_raw_values else set()

    def computes_in_float16(self, ops: Sequence[BackendOp], names: Iterable[str]) -> bool:
        """Return whether a delegate rounds to float16. `names` are the keys of its map."""
        return any(op.dtype == "fp16" for op in ops)

    def how_to_profile(self, call: BackendCall) -> str | None:
        """Return why a call has no events for its layers, and how to get them."""
        return None

    def contradiction(self, names: Sequence[str], ops: Sequence[BackendOp]) -> str | None:
        """Return why the events clearly come from another blob, or None."""
        return None

    def foreign_op(self, ops: Sequence[BackendOp], operators: Sequence[Op]) -> BackendOp | None:
        """Return an operation of the blob that cannot have been made from the graph's operators."""
        return None
