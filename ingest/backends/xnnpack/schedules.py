"""Work out the orders in which XNNPACK's runtime may run a blob's nodes.

It keeps the blob's order and fuses some nodes away, unless it has to convert a node's input: a
16-bit float that the CPU has no kernel for, or an int8 operand that a float product can read as it
is. It appends such conversions to the graph, and sorts that in passes. So they run at the end of a
pass, and whatever depends on them runs in the next, after nodes that came later in the blob.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice

from etdb.ingest.backends.xnnpack import kinds as k
from etdb.ingest.backends.xnnpack import names
from etdb.ingest.backends.xnnpack.alignment import EventSlot
from etdb.ingest.backends.xnnpack.names import EventName
from etdb.ingest.records.program import BackendOp

_HALF = ("fp16", "bf16")
_DYNAMIC = "qdint8"
_CONVERSION = EventSlot(None, k.KINDS["Convert"].events)
_MORE_CONVERSIONS = _CONVERSION._replace(is_optional=True, repeats=True)
_MOST_GUESSES = 64


def in_blob_order(ops: Sequence[BackendOp], events: Sequence[EventName]) -> list[EventSlot]:
    """Return the slots of a runtime that adds no conversion."""
    logged = {event.operator for event in events}
    if not logged <= names.OPERATORS:
        logged = set(names.OPERATORS)
    in_table = _lookup_table_nodes(ops) if logged & names.TABLES else set()
    fused = in_table | _fused_nodes(ops, "meansquared" in logged)
    slots = []
    for node, op in enumerate(ops):
        # A node that is newer than etdb can be any event that no known node writes.
        own = k.KINDS[op.op].events if op.op in k.KINDS else names.OPERATORS - k.WRITTEN
        slots.append(
            EventSlot(node, own | names.TABLES if node in in_table else own, node in fused)
        )
        # Exporting fuses an activation into such a node, and the runtime splits it off again.
        if op.is_bounded and op.op in k.CLAMPED_APART:
            clamp = k.KINDS["Clamp"].events | (names.TABLES if node in in_table else frozenset())
            slots.append(EventSlot(node, clamp, is_optional=True, is_clamp=True))
    return slots


def with_conversions(
    ops: Sequence[BackendOp], events: Sequence[EventName], slots: Sequence[EventSlot]
) -> list[list[EventSlot]]:
    """Return a schedule for each guess at the nodes whose inputs the runtime converted.

    The guess that there are none is among them. Return none if the events rule out the others.
    """
    has_unknown = any(event.operator not in names.OPERATORS for event in events)
    guesses: set[frozenset[int]] = set()
    if has_unknown or any(event.operator == "convert" for event in events):
        guesses.update(_widening_guesses(ops))
    if has_unknown or any(
        e.operator == "batchmatrixmultiply" and "QC8W" in e.types for e in events
    ):
        guesses.update(_unions([{node} for node in _products_of_dequantized(ops)]))
    return [_in_passes(ops, slots, guess) for guess in guesses] if any(guesses) else []


def _fused_nodes(ops: Sequence[BackendOp], has_mean_of_squares: bool) -> set[int]:
    """Return the nodes that the runtime may fold into a neighbour, so that they have no event."""
    fused = {node for node, op in enumerate(ops) if op.op in k.FUSIBLE}
    for node, op in enumerate(ops):
        read = {ops[producer].op: producer for producer in op.inputs}
        if op.op in ("BatchMatrixMultiply", "FullyConnected"):
            fused |= _transposes_before(ops, op)
        elif op.op in ("Minimum", "Maximum") and len(op.inputs) == 1:
            fused |= {node} if read.keys() <= k.BOUNDED else set()  # With a scalar, it is a clamp.
        elif op.op == "GlobalAvgPooling2d" and has_mean_of_squares:
            fused |= {read[kind] for kind in ("Square", "Multiply") if kind in read}
    return fused


def _transposes_before(ops: Sequence[BackendOp], product: BackendOp) -> set[int]:
    """Return those that lead to a product's last operand, which it can read transposed."""
    found = set()
    op = product
    while op.inputs and ops[op.inputs[-1]].op in k.CONVERTING:
        node = op.inputs[-1]
        op = ops[node]
        if op.op == "StaticTranspose":
            found.add(node)
    return found


def _lookup_table_nodes(ops: Sequence[BackendOp]) -> set[int]:
    """Return the elementwise nodes that are quantized, or lie between two quantized values."""
    found: set[int] = set()
    between: list[int] | None = None
    for index, op in enumerate(ops):
        if op.op == "Convert":
            found.update(between if between and k.is_quantized(op) else ())
            between = None if k.is_quantized(op) else (between or [])
        elif op.op in k.KINDS and k.KINDS[op.op].is_elementwise:
            if k.is_quantized(op):
                found.add(index)
            elif between is not None:
                between.append(index)
    return found


def _widening_guesses(ops: Sequence[BackendOp]) -> Iterator[frozenset[int]]:
    """Yield sets of 16-bit nodes that a CPU may have no kernel for, and so run in float32.

    One without 16-bit arithmetic has none. Others lack a few kinds of node, such as resizing, or
    products with dynamically quantized inputs.
    """
    computing = [n for n, op in enumerate(ops) if op.dtype in _HALF and op.op not in k.MOVING]
    by_kind = defaultdict(set)
    for node in computing:
        op = ops[node]
        if _is_dynamic(ops, op) or op.op not in k.FUSIBLE | k.WEIGHTED:
            by_kind[op.op].add(node)
    yield frozenset(computing)
    yield from _unions(list(by_kind.values()))


def _products_of_dequantized(ops: Sequence[BackendOp]) -> list[int]:
    return [
        node
        for node, op in enumerate(ops)
        if op.op == "BatchMatrixMultiply" and op.dtype == "fp32"
        if op.inputs and ops[op.inputs[-1]].op == "Convert"
    ]


def _unions(groups: Sequence[set[int]]) -> Iterator[frozenset[int]]:
    """Yield the union of all the groups, and those of the fewest, starting with none."""
    choices = chain.from_iterable(combinations(groups, count) for count in range(len(groups)))
    for chosen in (groups, *islice(choices, _MOST_GUESSES)):
        yield frozenset().union(*chosen)


def _in_passes(
    ops: Sequence[BackendOp], slots: Sequence[EventSlot], converting: frozenset[int]
) -> list[EventSlot]:
    """Return the slots in the order that they run in if these nodes need their inputs converted."""
    widened: set[int] = set()  # The 16-bit nodes that run in float32.
    wide_results: set[int] = set()  # A node that reads one of these is widened too.
    passes: list[int] = []
    for node, op in enumerate(ops):
        can_widen = op.dtype == _DYNAMIC if op.op == "Convert" else op.dtype in _HALF
        converted = set(op.inputs[-1:] if node in converting else ())
        if can_widen and (node in converting or not wide_results.isdisjoint(op.inputs)):
            widened.add(node)
            converted = set(op.inputs) - wide_results
            if not _narrows_its_result(ops, op):
                wide_results.add(node)
        waits = [passes[each] + (each in converted) for each in op.inputs]
        passes.append(max(waits, default=int(node in converting)))

    by_pass = defaultdict(list)
    for slot in slots:
        assert slot.node is not None
        op = ops[slot.node]
        types: frozenset[str] = frozenset({"QC8W"} if slot.node in converting else ())
        if op.dtype in _HALF and op.op != "Convert":
            types = names.FLOAT_32 if slot.node in widened else names.FLOAT_16
        by_pass[passes[slot.node]].append(slot._replace(types=types))
        if _narrows_its_result(ops, op):
            by_pass[passes[slot.node]].append(_CONVERSION)
    schedule = by_pass[0]
    for number in range(1, max(passes) + 1):
        schedule += [_CONVERSION, _MORE_CONVERSIONS, *by_pass[number]]
    return schedule + [_MORE_CONVERSIONS] * bool(wide_results)  # Those of its outputs.


def _is_dynamic(ops: Sequence[BackendOp], op: BackendOp) -> bool:
    return any(ops[producer].dtype == _DYNAMIC for producer in op.inputs)


def _narrows_its_result(ops: Sequence[BackendOp], op: BackendOp) -> bool:
    """Return whether ExecuTorch defines it with a float32 result, and a conversion after it."""
    return op.op == "FullyConnected" and op.dtype == "bf16" and not _is_dynamic(ops, op)
