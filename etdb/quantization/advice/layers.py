"""Work out which quantizers vanish when a set of layers is left in float.

A layer is a module's own operators, each with the activation function that follows it. A static
quantizer is there because the operator before it or the one after it was annotated, so it stays
until all those layers are in float. Pooling and views pass a neighbour's annotation on.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.quantization.advice.tools import FUSED_ACTIVATIONS, Guess, Tool, tool_of
from etdb.store.rows import Row, grouped

#: The layers that must all be in float. None among them stands for a need that no list removes.
Needs = frozenset[str | None]
_NOTHING: Needs = frozenset()
_ALWAYS: Needs = frozenset([None])

_LAYOUT = {
    *("alias", "as_strided", "chunk", "clone", "contiguous", "detach", "dropout", "expand"),
    *("flatten", "permute", "reshape", "select", "slice", "split", "split_with_sizes"),
    *("squeeze", "t", "transpose", "unbind", "unflatten", "unsqueeze", "view"),
}
#: XNNPACKQuantizer annotates these in their own right, and also after any annotated operator.
_XNNPACK_POOLS = {"adaptive_avg_pool2d", "mean"}  # The edge dialect has it as a mean.
#: All that it annotates in their own right. It does so to `cat` whatever its filter says.
_XNNPACK_PATTERNS = _XNNPACK_POOLS | {
    *("add", "addmm", "cat", "conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"),
    *("convolution", "linear", "mm", "mul"),
}
#: What Arm's quantizers annotate only if a neighbour, before or after, is annotated.
_ARM_SHARING = _LAYOUT | {
    *("amax", "amin", "cat", "clamp", "constant_pad_nd", "flip", "gather", "hardtanh", "index"),
    *("index_put", "index_select", "maximum", "minimum", "pad", "pixel_shuffle"),
    *("pixel_unshuffle", "relu", "repeat", "stack", "tile", "where"),
}


class Edge(NamedTuple):
    """A quantized tensor on its way to one reader."""

    quantizer_id: int
    #: The operator that reads it; None for the graph's output.
    reader_id: int | None


@dataclass(eq=False)
class _FloatRegion:
    """Operators that pass float tensors to each other, with no quantizer between them."""

    operators: list[Row] = field(default_factory=list)
    inputs: set[int] = field(default_factory=set)  # Quantizers, as are the outputs.
    outputs: set[int] = field(default_factory=set)
    #: Whether it also reads or returns a tensor in float, as an annotated pattern does not.
    is_open: bool = False

    @property
    def is_quantized(self) -> bool:
        return bool(self.inputs and self.outputs) and not self.is_open

    def computing(self) -> list[Row]:
        """Return its operators, less views and activation functions."""
        passive = _LAYOUT.union(FUSED_ACTIVATIONS)
        return [row for row in self.operators if _base_name(row.op) not in passive]


class Layers:
    """The layers that keep each of a graph's quantizers in place."""

    def __init__(self, graph: StoredGraph, quantizers: Mapping[int, Row], pt2e: Guess) -> None:
        self._graph, self._quantizers, self._pt2e = graph, quantizers, pt2e.tool
        self._nodes = grouped((row.quantizer_id, row) for row in graph.operators.values())
        self._readers: dict[int, list[int | None]] = defaultdict(list)
        for reader, values in graph.reads.items():
            for value_id in values:
                self._readers[value_id].append(reader)
        for value in graph.values.values():
            self._readers[value.returned_id].append(None)
        self._regions = self._find_regions()
        #: By quantizer, what made it.
        self.tools = {id_: tool_of(self._ops(row), pt2e) for id_, row in quantizers.items()}
        self._weighted = {row.module for row in quantizers.values() if row.role == "weight"}
        self._from_producer: dict[int, Needs] = {}
        self._shared: dict[_FloatRegion, Needs] = {}
        #: In the order of the graph, so that a producer's needs are known before its readers'.
        self.needs = {
            edge: self._needs(edge)
            for id_ in self._nodes
            if id_ in quantizers
            for edge in self._edges(id_)
        }
        self._by_quantizer = grouped((edge.quantizer_id, each) for edge, each in self.needs.items())
        needed = _NOTHING.union(*self.needs.values())
        modules = dict.fromkeys(row.module for row in graph.operators.values())
        #: The layers that hold any quantizer, in the order of the graph.
        self.names: list[str] = [module for module in modules if module in needed]

    def in_order(self, layers: Collection[str | None]) -> list[str]:
        return [name for name in self.names if name in layers]

    def to_remove(self, quantizer_id: int) -> frozenset[str]:
        """Return the layers that must be in float for a quantizer to vanish; none if it cannot."""
        needs = _NOTHING.union(*self._by_quantizer[quantizer_id])
        return frozenset(() if None in needs else self.in_order(needs))

    def removed(self, kept: Collection[str]) -> tuple[frozenset[int], frozenset[Edge]]:
        """Return the quantizers that vanish, and the edges that bypass one which stays."""
        gone = {edge for edge, needs in self.needs.items() if needs.issubset(kept)}
        staying = {edge.quantizer_id for edge in self.needs.keys() - gone}
        off = frozenset(edge.quantizer_id for edge in gone) - staying
        return off, frozenset(edge for edge in gone if edge.quantizer_id in staying)

    def _ops(self, quantizer: Row) -> list[str]:
        served = self._graph.operators.get(quantizer.operator_id)
        return [row.op for row in (*self._nodes.get(quantizer.id, ()), served) if row]

    def _edges(self, quantizer_id: int) -> Iterator[Edge]:
        for node in self._nodes[quantizer_id]:
            for value in self._graph.results.get(node.id, ()):
                for reader in self._readers[value.id]:
                    if self._quantizer_of(reader) != quantizer_id:
                        yield Edge(quantizer_id, reader)

    def _needs(self, edge: Edge) -> Needs:
        quantizer = self._quantizers[edge.quantizer_id]
        reader = self._graph.operators.get(edge.reader_id or 0)
        if self.tools[quantizer.id].tool is Tool.LLM_EMBEDDING:
            return frozenset([quantizer.module])
        if quantizer.kind == "weight":
            return frozenset([reader.module]) if reader else _ALWAYS
        if quantizer.is_dynamic:  # One that no quantized layer reads, as of a cache, is fixed.
            is_layers = reader and reader.module in self._weighted
            return frozenset([reader.module]) if reader and is_layers else _ALWAYS
        return (self._producer_needs(quantizer.id) | self._reader_needs(edge.reader_id)) or _ALWAYS

    def _producer_needs(self, quantizer_id: int) -> Needs:
        if quantizer_id not in self._from_producer:
            producer = self._producer(quantizer_id)
            needs = self._reader_needs(producer)
            is_pool = producer and _base_name(self._graph.operators[producer].op) in _XNNPACK_POOLS
            if self._pt2e is Tool.XNNPACK and (is_pool or not needs):
                needs |= self._inherited(quantizer_id, producer)
            self._from_producer[quantizer_id] = needs
        return self._from_producer[quantizer_id]

    def _inherited(self, quantizer_id: int, producer: int | None) -> Needs:
        """Return the needs of the quantizer whose observer this one shares, if there is one."""
        region = self._regions.get(producer or 0)
        before = region.inputs if region else {self._quantizer_of(producer) or 0}
        own = self._quantizers[quantizer_id]
        for row in filter(None, map(self._quantizers.get, before)):
            is_same = (row.scale, row.zero_point) == (own.scale, own.zero_point)
            if is_same and row.kind != "weight" and not (region and region.is_open):
                return self._producer_needs(row.id)
        return _NOTHING

    def _reader_needs(self, operator_id: int | None) -> Needs:
        """Return what makes an operator's inputs, and so its outputs, quantized."""
        if operator_id is None:  # Only XNNPACKQuantizer leaves a model's inputs and outputs alone.
            return _NOTHING if self._pt2e is Tool.XNNPACK else _ALWAYS
        region = self._regions.get(operator_id)
        if region is None or not region.is_quantized:
            return _NOTHING
        computing = region.computing()
        if self._pt2e is not Tool.XNNPACK:
            if self._is_sharing(region):
                return self._shared_needs(region)
            return frozenset([(computing or region.operators)[0].module])
        if len(computing) != 1 or _base_name(computing[0].op) not in _XNNPACK_PATTERNS:
            return _NOTHING
        return _ALWAYS if _base_name(computing[0].op) == "cat" else frozenset([computing[0].module])

    def _is_sharing(self, region: _FloatRegion) -> bool:
        names = {_base_name(row.op) for row in region.operators}
        return region.is_quantized and names <= _ARM_SHARING

    def _shared_needs(self, start: _FloatRegion) -> Needs:
        """Return the needs of all the neighbours of a connected group of sharing operators."""
        if start not in self._shared:
            group, needs = [start], _NOTHING
            for region in group:
                static = [i for i in region.inputs if self._quantizers[i].kind != "weight"]
                after = (edge.reader_id for i in region.outputs for edge in self._edges(i))
                for neighbour in (*map(self._producer, static), *after):
                    other = self._regions.get(neighbour or 0)
                    if other is None or not self._is_sharing(other):
                        needs |= self._reader_needs(neighbour)
                    elif other not in group:
                        group.append(other)
            self._shared |= dict.fromkeys(group, needs)
        return self._shared[start]

    def _producer(self, quantizer_id: int) -> int | None:
        """Return the operator whose result is quantized; None for an input of the graph."""
        value = self._graph.values.get(self._quantizers[quantizer_id].value_id)
        return value.operator_id if value else None

    def _quantizer_of(self, operator_id: int | None) -> int | None:
        found: int | None = operator_id and self._graph.operators[operator_id].quantizer_id
        return found

    def _find_regions(self) -> dict[int, _FloatRegion]:
        """Return the region of each operator that is not part of a quantizer."""
        regions: dict[int, _FloatRegion] = {}
        for first in self._nodes.get(None, ()):
            if first.id in regions:
                continue
            regions[first.id] = region = _FloatRegion([first])
            for row in region.operators:
                for neighbour in self._connect(row, region):
                    if neighbour not in regions:
                        regions[neighbour] = region
                        region.operators.append(self._graph.operators[neighbour])
            region.operators.sort(key=lambda row: row.id)
        return regions

    def _connect(self, row: Row, region: _FloatRegion) -> Iterator[int]:
        """Note the quantizers around an operator in its region, and yield its other neighbours."""
        read = [self._graph.values[id_] for id_ in self._graph.reads[row.id]]
        for value in filter(_is_float_tensor, read):
            if quantizer := self._quantizer_of(value.operator_id):
                region.inputs.add(quantizer)
            elif value.operator_id:
                yield value.operator_id
            elif value.kind == "input" or len(json.loads(value.shape)) > 1:  # More than a bias.
                region.is_open = True
        for value in filter(_is_float_tensor, self._graph.results.get(row.id, ())):
            for reader in self._readers[value.id]:
                if quantizer := self._quantizer_of(reader):
                    region.outputs.add(quantizer)
                elif reader:
                    yield reader
                else:
                    region.is_open = True


def _is_float_tensor(value: Row) -> bool:
    return value.shape is not None and "float" in (value.dtype or "")


def _base_name(op: str) -> str:
    """Return `view` for `aten.view_copy.default`, and `add` for `aten.add_.Tensor`."""
    name = [*op.split("."), op][1].strip("_").removesuffix("_copy")
    return "clone" if "dim_order" in name else name
