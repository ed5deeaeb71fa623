"""Name a method's constants after the weights that the graph's operators read."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct

from etdb.ingest.backends import backend_named
from etdb.ingest.link.facts import MethodFacts, Step
from etdb.ingest.link.structure.weight_reads import Read, WeightName, WeightReads
from etdb.ingest.records.ops import Op
from etdb.ingest.records.weight_names import module_of
from etdb.store import schema as s
from etdb.store.labels import common_module
from etdb.store.rows import Row, operators_by_instruction
from etdb.store.schema.sizes import COMPANION_ROLES
from etdb.values.literals import parse_shape

#: The arguments of convolutions, matrix products and batch norms that each role is made from.
_ARGUMENTS = {"filter": ("weight", "mat2", "other"), "bias": ("bias", "self", "input")}

ByHash = dict[str, dict[str, str]]  # For each content, the weights that have it and their modules.
Named = Iterator[tuple[int, WeightName]]  # With the id of a `byte_use` row.


class _Source(NamedTuple):
    """The operators that a blob's node may have been made from."""

    operators: Sequence[int]
    is_stated: bool  # The backend says that it was made from all of them.


class Namer(Struct, dict=True):
    connection: sa.Connection
    method: MethodFacts
    graph: WeightReads
    by_hash: ByHash

    def of_tensors(self, uses: Sequence[Row]) -> Named:
        """Name the constants that kernels read. Those of one shape pair up in argument order."""
        by_tensor = {use.program_tensor_id: use for use in uses}
        operators = operators_by_instruction(self.connection, self.method.id)
        named: set[int] = set()
        for step in self.method.program or ():
            constants = [by_tensor[t] for t in dict.fromkeys(step.reads) if t in by_tensor]
            ids = operators[step.position]
            reads = [read for op in ids if constants for read in self.graph.of(op)]
            for use in (use for use in constants if ids and use.id not in named):
                same_shape = _distinct([r for r in reads if r.shape == parse_shape(use.shape)])
                peers = [other for other in constants if other.shape == use.shape]
                fitting = self._with_same_hash(use, same_shape) or same_shape
                if len(fitting) > 1 and len(ids) == 1 and len(same_shape) == len(peers):
                    fitting = [same_shape[peers.index(use)]]
                if len(fitting) == 1 and len(peers) <= len(same_shape):
                    named.add(use.id)
                    yield use.id, WeightName(fitting[0].name, fitting[0].module)
                else:
                    yield use.id, WeightName(None, common_module(map(self.graph.module, ids)))

    def of_blobs(self, uses: Sequence[Row]) -> Named:
        """Name the constants inside delegates' blobs, by the operators behind the blobs' nodes."""
        nodes: dict[int, dict[int, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for use in uses:
            if use.backend_op_position is not None:
                nodes[use.delegate_id][use.backend_op_position].append(use)
        if not nodes:
            return
        i = s.instruction.c
        calls = sa.select(i.delegate_id, i.position).where(i.method_id == self.method.id)
        for delegate_id, position in self.connection.execute(calls).all():
            if delegate_id in nodes:
                sources = self._sources(delegate_id, self.method.steps[position])
                for node, own in nodes[delegate_id].items():
                    yield from self._of_node(own, sources.get(node, _Source((), False)))

    def _sources(self, delegate_id: int, step: Step) -> dict[int, _Source]:
        """Return the source of each of a blob's nodes: as its backend says, or else by handle."""
        operators = self.graph.by_delegate[delegate_id]
        ops = [self._ops[operator.id] for operator in operators]
        stated = backend_named(step.backend).sources(step.backend_ops, ops, step.handles)
        if stated is not None:
            return {at: _Source([op.id for op in own], True) for at, own in enumerate(stated)}
        # A node that a pass rewrote has lost its handle, and its operator has no other node.
        present = {node.debug_handle for node in step.backend_ops}
        by_handle = defaultdict(list)
        for op in operators:
            by_handle[op.debug_handle if op.debug_handle in present else None].append(op.id)
        return {
            at: _Source(by_handle[node.debug_handle], False)
            for at, node in enumerate(step.backend_ops)
        }

    @cached_property
    def _ops(self) -> dict[int, Op]:
        return {op.id: op for op in self.method.root.all_ops()}

    @cached_property
    def _operator_ids(self) -> dict[str, int]:
        return {op.name: op.id for op in self._ops.values()}

    @cached_property
    def _weights(self) -> dict[str, str]:
        """The weights' qualified names, by the names of the graph's inputs that stand for them."""
        v, stage = s.value.c, self.method.stage
        query = sa.select(v.name, v.qualified_name).where(v.stage_id == (stage and stage.id))
        return {name: weight for name, weight in self.connection.execute(query) if weight}

    def _of_node(self, uses: Sequence[Row], source: _Source) -> Named:
        """Name one blob node's constants. Its filter identifies the operator, so it goes first."""
        filter_read: Read | None = None
        names: dict[str, WeightName] = {}
        operators = self._reading_its_bias(uses, source.operators) or source.operators
        for use in sorted(
            uses, key=lambda use: (use.role in COMPANION_ROLES, use.role != "filter")
        ):
            readers = [filter_read.operator_id] if filter_read else operators
            reads = self._candidates(use, readers, may_be_padded=source.is_stated)
            if use.role in COMPANION_ROLES:
                main = names.get(use.shape, WeightName())
                name = WeightName(
                    main.weight_name and f"{main.weight_name} ({use.role})", main.module
                )
            elif len(reads) == 1:
                filter_read = reads[0] if use.role == "filter" else filter_read
                name = WeightName(reads[0].name, reads[0].module)
            elif filter_read and not reads and use.role == "bias":
                name = WeightName(f"{filter_read.name} (folded bias)", filter_read.module)
            elif reads:
                name = WeightName(None, common_module(read.module for read in reads))
            elif use.name_in_blob and (found := self._by_name_in_blob(use.name_in_blob)):
                name = found
            elif source.is_stated and operators:
                name = WeightName(None, common_module(map(self.graph.module, operators)))
            else:
                name = WeightName()
            names.setdefault(use.shape, name)
            yield use.id, name

    def _by_name_in_blob(self, name: str) -> WeightName | None:
        """Name a constant after the weight, or the precomputed operator, whose name it has."""
        if weight := self._weights.get(name):
            return WeightName(weight, module_of(weight))
        if (operator_id := self._operator_ids.get(name)) is None:
            return None
        reads = _distinct(self.graph.of(operator_id))
        origin = reads[0].name if len(reads) == 1 else name
        return WeightName(f"{origin} (precomputed)", self.graph.module(operator_id))

    def _reading_its_bias(self, uses: Sequence[Row], operators: Sequence[int]) -> list[int]:
        """Narrow the operators by the bias's hash, as a filter that was converted matches none."""
        bias = next((use for use in uses if use.role == "bias"), None)
        equal = self.by_hash.get(bias.sha256, {}) if bias and len(operators) > 1 else {}
        if len(equal) != 1:
            return []
        return [op for op in operators if any(read.name in equal for read in self.graph.of(op))]

    def _candidates(self, use: Row, operators: Sequence[int], may_be_padded: bool) -> list[Read]:
        """Return the reads that fit this constant, whose dimensions a backend may rearrange."""
        shape = parse_shape(use.shape) or ()
        in_role = [
            read
            for operator_id in operators
            for read in self.graph.of(operator_id)
            if read.argument in _ARGUMENTS.get(use.role, (read.argument,))
        ]
        size = math.prod(map(int, shape))
        reads = [read for read in in_role if math.prod(read.shape) == size]
        if not reads and may_be_padded and use.role in _ARGUMENTS and len(in_role) == 1:
            return [read for read in in_role if math.prod(read.shape) < size]
        reads = [read for read in reads if sorted(read.shape) == sorted(shape)] or reads
        if use.name_in_blob and len(reads) > 1:
            reads = [r for r in reads if r.name == self._weights.get(use.name_in_blob)] or reads
        return _distinct(self._with_same_hash(use, reads) or reads)

    def _with_same_hash(self, use: Row, reads: Sequence[Read]) -> list[Read]:
        return [read for read in reads if read.name in self.by_hash.get(use.sha256, ())]


def _distinct(reads: Sequence[Read]) -> list[Read]:
    return list({read.name: read for read in reads}.values())
