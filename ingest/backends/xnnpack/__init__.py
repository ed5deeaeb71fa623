"""XNNPACK. It logs an event for each node that it runs, and each node has a debug handle.

An event does not name its node, and the runtime fuses, adds and delays some. So events and nodes
are aligned by kind, not paired by position.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from etdb.ingest.backends.base import Backend, BackendCall, EventLink, EventMismatchError, MemoryUse
from etdb.ingest.backends.xnnpack import kinds as k
from etdb.ingest.backends.xnnpack.alignment import EventSlot, align
from etdb.ingest.backends.xnnpack.blob import read_constants, read_sections, read_xnnpack
from etdb.ingest.backends.xnnpack.memory import estimate_memory
from etdb.ingest.backends.xnnpack.names import NUMBER, OPERATORS, PACKING, QUANTIZED, read_name
from etdb.ingest.backends.xnnpack.schedules import in_blob_order, with_conversions
from etdb.ingest.decoding.span import Span
from etdb.ingest.records.kernels import op_family
from etdb.ingest.records.ops import Op, group_by_handle
from etdb.ingest.records.program import BackendOp
from etdb.store.rows import Row
from etdb.text.numbers import counted

_UNQUANTIZED = ("fp32", "pfp32", "fp16", "bf16", "int32")


class Xnnpack(Backend):
    title = "XNNPACK"
    may_nest = False
    writes_each_once = True
    map_names_events = False
    timer_step_ms = 1e-3

    read_ops = staticmethod(read_xnnpack)
    sections = staticmethod(read_sections)
    constants = staticmethod(read_constants)

    def decoded_bytes(self, blob: Span) -> int:
        return dict(read_sections(blob))["graph"].size

    def memory(self, compile_specs: Mapping[str, bytes], blob: Span) -> list[MemoryUse]:
        return estimate_memory(blob)

    def wrote(self, events: Sequence[Row]) -> bool:
        return all(event.is_span and NUMBER.search(event.name) for event in events)

    def kernel(self, name: str) -> str:
        return NUMBER.sub("", name)

    def link_events(self, call: BackendCall) -> list[EventLink]:
        if not call.ops:
            return [EventLink() for _ in call.names]
        linker = _SlotLinker(call.ops, call.operators)
        return list(map(linker.link, call.names, _slots_of_events(call.names, call.ops)))

    def contradiction(self, names: Sequence[str], ops: Sequence[BackendOp]) -> str | None:
        if not ops or not all(NUMBER.search(name) for name in names):
            return None
        events = [read_name(name) for name in names]
        ran = [event for event in events if event.operator in k.WEIGHTED_EVENTS]
        held = [op for op in ops if op.op in k.WEIGHTED]
        # One event more or less may be a flaw of the recording; that is left unattributed.
        # A name, a node or a type that is not known may be anything, so it contradicts nothing.
        too_few = len(ran) < len(held) - 1 and all(e.operator in OPERATORS for e in events)
        too_many = len(ran) > len(held) + 1 + sum(op.op not in k.KINDS for op in ops)
        if too_few or too_many:
            return f"ran {len(ran)} convolutions and matrix products, but holds {len(held)}"
        ran_quantized = any(event.types & QUANTIZED for event in ran)
        if ran_quantized and all(op.dtype in _UNQUANTIZED for op in ops):
            return "ran quantized kernels, but holds none"
        ran_float = not ran_quantized and any(event.types for event in ran)
        if ran_float and held and all(map(k.is_quantized, held)):
            return "ran floating-point kernels, but holds quantized ones"
        return None

    def foreign_op(self, ops: Sequence[BackendOp], operators: Sequence[Op]) -> BackendOp | None:
        present = {(operator.handle, op_family(operator.op)) for operator in operators}
        for op in ops:
            if op.op in k.WEIGHTED and op.debug_handle is not None:
                families = [family for kind in k.WEIGHTED for family in k.KINDS[kind].families]
                if not any((op.debug_handle, family) in present for family in families):
                    return op
        return None


def _slots_of_events(names: Sequence[str], ops: Sequence[BackendOp]) -> list[set[EventSlot]]:
    """Return the slots that each event may have filled, in any schedule that the events fit."""
    events = [read_name(name) for name in names]
    plain = in_blob_order(ops, events)
    reordered = with_conversions(ops, events, plain)
    for may_fuse in (False, True):
        for schedules in (reordered, [plain]):
            found = [align(events, slots, may_fuse) for slots in schedules]
            if alignments := [each for each in found if not isinstance(each, int)]:
                return [set().union(*slots) for slots in zip(*alignments, strict=True)]
    [misfit] = found
    assert isinstance(misfit, int)
    if misfit == len(names):
        raise EventMismatchError(
            f"it wrote {counted(len(names), 'event')}, too few for its {len(ops)} nodes"
        )
    raise EventMismatchError(
        f"its event {names[misfit]!r} matches no node at that place in its blob"
    )


class _SlotLinker:
    """Follows the slots of one blob to the graph's operators."""

    def __init__(self, ops: Sequence[BackendOp], operators: Sequence[Op]) -> None:
        self.ops = ops
        self.sources = _sources(ops, operators)
        self.activations: dict[int, list[Op]] = defaultdict(list)  # By the id of their input.
        for operator in operators:
            if op_family(operator.op) in k.KINDS["Clamp"].families:
                for producer, _ in operator.inputs:
                    self.activations[producer.id].append(operator)

    def link(self, name: str, slots: set[EventSlot]) -> EventLink:
        operator = read_name(name).operator
        if operator == PACKING:
            return EventLink(is_conversion=True)
        places = sorted({(slot.node, slot.is_clamp) for slot in slots if slot.node is not None})
        is_added = any(slot.node is None for slot in slots)
        # A name that says nothing is still tied to a node, if no other event can be that node's.
        if operator not in k.WRITTEN and (is_added or len(places) > 1 or not NUMBER.search(name)):
            why = f"etdb does not know which layer XNNPACK's {NUMBER.sub('', name)!r} is"
            return EventLink(note=why if any(self.sources) else None)
        # An event that may be an added conversion or the graph's own counts as a conversion.
        nodes = [self.ops[node] for node, _ in places]
        is_added |= any(map(_is_added_conversion, nodes))
        if is_added and all(op.op in k.CONVERTING for op in nodes):
            return EventLink(is_conversion=True)
        sources = [self._operators(*place) for place in places]
        found = {operator.id: operator for own in sources for operator in own}
        return EventLink(list(found.values()) if all(sources) else ())

    def _operators(self, node: int, is_clamp: bool) -> Sequence[Op]:
        own = self.sources[node]
        fused = [found for source in own if is_clamp for found in self.activations[source.id]]
        return fused or own


def _is_added_conversion(op: BackendOp) -> bool:
    return op.debug_handle is None and op.op in k.CONVERTING


def _sources(ops: Sequence[BackendOp], operators: Sequence[Op]) -> list[Sequence[Op]]:
    """Return for each node the operator that it was made from, or the candidates."""
    by_handle = group_by_handle(operators)
    handles = {op.debug_handle for op in ops if op.debug_handle is not None}
    if operators and (foreign := handles - by_handle.keys()):
        raise EventMismatchError(
            f"its blob has the debug handle {min(foreign)}, which is not its own"
        )
    # A node that a pass rewrote loses its handle, and so leaves an operator unaccounted for.
    by_handle[None] = [op for op in operators if op.handle not in handles and not _is_folded(op)]
    alike: dict[tuple[int | None, tuple[str, ...]], list[int]] = defaultdict(list)
    for index, op in enumerate(ops):
        if not _is_added_conversion(op):
            alike[op.debug_handle, _families(op)].append(index)
    sources: list[Sequence[Op]] = [() for _ in ops]
    for (handle, families), nodes in alike.items():
        sharing = by_handle.get(handle, [])
        fitting = [operator for operator in sharing if op_family(operator.op) in families]
        for number, node in enumerate(nodes):
            in_order = [fitting[number]] if len(fitting) == len(nodes) else fitting
            sources[node] = in_order or (() if handle is None else sharing)
    return sources


def _is_folded(operator: Op) -> bool:
    """Return whether this is a batch norm that is folded into the preceding layer's weights."""
    producers = {op_family(producer.op) for producer, _ in operator.inputs}
    return "batch_norm" in operator.op and bool(producers & {"convolution", "linear", "addmm"})


def _families(op: BackendOp) -> tuple[str, ...]:
    if op.op == "Convert" and op.dtype:
        return ("quantize_per_tensor" if k.is_quantized(op) else "dequantize_per_tensor", "_to")
    return k.KINDS[op.op].families if op.op in k.KINDS else ()
