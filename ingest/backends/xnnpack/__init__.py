"""XNNPACK. Its events come in the order of its blob's nodes, and each node has a debug handle.

The runtime fuses some nodes away, so events and nodes are aligned by kind, not paired by position.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from etdb.ingest.backends.base import Backend, EventLink, EventMismatchError
from etdb.ingest.backends.xnnpack import kinds as k
from etdb.ingest.backends.xnnpack.blob import read_constants, read_sections, read_xnnpack
from etdb.ingest.decoding.span import Span
from etdb.ingest.records.kernels import op_family
from etdb.ingest.records.ops import Op, group_by_handle
from etdb.ingest.records.program import BackendOp
from etdb.store.rows import Row
from etdb.text.numbers import counted

_NUMBER = re.compile(r" #\d+$")  # It restarts in each delegate.
_QUANTIZED_EVENT = re.compile(r"\bP?Q(S8|U8|C8|D8|DU8|P8)\b")  # P: packed for SME2.


class Xnnpack(Backend):
    may_nest = False
    writes_each_once = True

    read_ops = staticmethod(read_xnnpack)
    sections = staticmethod(read_sections)
    constants = staticmethod(read_constants)

    def decoded_bytes(self, blob: Span) -> int:
        return dict(read_sections(blob))["graph"].size

    def wrote(self, events: Sequence[Row]) -> bool:
        return all(event.is_span and _NUMBER.search(event.name) for event in events)

    def kernel(self, name: str) -> str:
        return _NUMBER.sub("", name)

    def link(
        self, names: Sequence[str], ops: Sequence[BackendOp], operators: Sequence[Op]
    ) -> list[EventLink]:
        if not ops:
            return super().link(names, ops, operators)
        ops, sources = _with_clamps(ops, _sources(ops, operators), operators)
        links = []
        for nodes in _nodes_of_events(names, ops):
            found = {operator.id: operator for node in nodes for operator in sources[node]}
            # An event that may be an added conversion or the graph's own counts as a conversion.
            is_added = any(_is_added_conversion(ops[node]) for node in nodes) or not nodes
            if is_added and all(ops[node].op in k.CONVERTING for node in nodes):
                links.append(EventLink(is_conversion=True))
            else:
                links.append(
                    EventLink(list(found.values()) if all(sources[n] for n in nodes) else ())
                )
        return links

    def contradiction(self, names: Sequence[str], ops: Sequence[BackendOp]) -> str | None:
        if not ops or not all(_NUMBER.search(name) for name in names):
            return None
        ran = [name for name in names if k.event_kind(name) in k.WEIGHTED_EVENTS]
        held = [op for op in ops if op.op in k.WEIGHTED]
        # One event more or less may be a flaw of the recording; that is left unattributed.
        if abs(len(ran) - len(held)) > 1:
            return f"ran {len(ran)} convolutions and matrix products, but holds {len(held)}"
        ran_quantized = any(_QUANTIZED_EVENT.search(name) for name in ran)
        if ran_quantized and not any(_is_quantized(op) for op in ops):
            return "ran quantized kernels, but holds none"
        if ran and not ran_quantized and held and all(map(_is_quantized, held)):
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


def _is_quantized(op: BackendOp) -> bool:
    return (op.dtype or "").startswith("q")


def _is_added_conversion(op: BackendOp) -> bool:
    return op.debug_handle is None and op.op in k.CONVERTING


def _nodes_of_events(names: Sequence[str], ops: Sequence[BackendOp]) -> list[list[int]]:
    """Return the nodes that each event may have timed; none for packing that the runtime adds."""
    own = [index for index, name in enumerate(names) if not k.event_kind(name).startswith("pack")]
    kinds = [k.event_kind(names[index]) for index in own]
    in_table = _lookup_table_nodes(ops) if k.TABLE_EVENTS & set(kinds) else set()

    def fits(event: int, node: int) -> bool:
        kind = k.KINDS.get(ops[node].op)
        if kind is None:  # Newer than etdb: it can be any event that no known node writes.
            return not any(kinds[event] in known.events for known in k.KINDS.values())
        return kinds[event] in kind.events or (kinds[event] in k.TABLE_EVENTS and node in in_table)

    last_product = max((i for i, op in enumerate(ops) if op.op == "BatchMatrixMultiply"), default=0)

    def is_optional(node: int) -> bool:
        if ops[node].op == "StaticTranspose":  # A product can read its operand transposed.
            return node < last_product
        return ops[node].op in k.FUSIBLE or node in in_table

    found = _align(len(own), len(ops), fits, is_optional)
    if found == len(own):
        raise EventMismatchError(
            f"it wrote {counted(len(own), 'event')}, too few for its {len(ops)} nodes"
        )
    if isinstance(found, int):
        raise EventMismatchError(
            f"its event {names[own[found]]!r} matches no node at that place in its blob"
        )
    nodes = dict(zip(own, found, strict=True))
    return [nodes.get(index, []) for index in range(len(names))]


def _lookup_table_nodes(ops: Sequence[BackendOp]) -> set[int]:
    """Return the elementwise nodes that are quantized, or lie between two quantized values."""
    found: set[int] = set()
    chain: list[int] | None = None
    for index, op in enumerate(ops):
        if op.op == "Convert":
            found.update(chain if chain and _is_quantized(op) else ())
            chain = None if _is_quantized(op) else (chain or [])
        elif op.op in k.KINDS and k.KINDS[op.op].is_elementwise:
            if _is_quantized(op):
                found.add(index)
            elif chain is not None:
                chain.append(index)
    return found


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


def _with_clamps(
    ops: Sequence[BackendOp], sources: Sequence[Sequence[Op]], operators: Sequence[Op]
) -> tuple[list[BackendOp], list[Sequence[Op]]]:
    """Return the nodes and their sources, with a clamp added after each bounded arithmetic node.

    Exporting fuses an activation into such a node, and the runtime splits it off again.
    """
    activations: dict[int, list[Op]] = defaultdict(list)
    for operator in operators:
        if op_family(operator.op) in k.KINDS["Clamp"].families:
            for producer, _ in operator.inputs:
                activations[producer.id].append(operator)
    all_ops: list[BackendOp] = []
    all_sources: list[Sequence[Op]] = []
    for op, own in zip(ops, sources, strict=True):
        all_ops.append(op)
        all_sources.append(own)
        if op.is_bounded and op.op in k.CLAMPED_APART:
            all_ops.append(op._replace(op="Clamp"))
            all_sources.append([found for source in own for found in activations[source.id]] or own)
    return all_ops, all_sources


def _is_folded(operator: Op) -> bool:
    """Return whether this is a batch norm that is folded into the preceding layer's weights."""
    producers = {op_family(producer.op) for producer, _ in operator.inputs}
    return "batch_norm" in operator.op and bool(producers & {"convolution", "linear", "addmm"})


def _families(op: BackendOp) -> tuple[str, ...]:
    if op.op == "Convert" and op.dtype:
        return ("quantize_per_tensor" if _is_quantized(op) else "dequantize_per_tensor", "_to")
    return k.KINDS[op.op].families if op.op in k.KINDS else ()


def _align(
    events: int, nodes: int, fits: Callable[[int, int], bool], is_optional: Callable[[int], bool]
) -> list[list[int]] | int:
    """Align events with nodes in order. Return the nodes that each event has in some alignment.

    If there is no alignment, return the index of the first event that fits no node, or `events` if
    nodes are left over.
    """

    def reachable(starts: list[int]) -> list[int]:
        """Return the nodes that can come next: each start, and those after optional nodes."""
        reached: list[int] = []
        for start in starts:
            if not reached or start > reached[-1]:
                reached.append(start)
                while reached[-1] < nodes and is_optional(reached[-1]):
                    reached.append(reached[-1] + 1)
        return reached

    options: list[list[int]] = []
    following = reachable([0])
    for event in range(events):
        options.append([node for node in following if node < nodes and fits(event, node)])
        if not options[-1]:
            return event
        following = reachable([node + 1 for node in options[-1]])
    if nodes not in following:
        return events
    needed = {nodes}
    for event in reversed(range(events)):
        options[event] = [node for node in options[event] if needed & {*reachable([node + 1])}]
        needed = set(options[event])
    return options
