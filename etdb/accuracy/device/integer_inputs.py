"""Work out a call's integer inputs, such as token ids and positions, from the values it logged.

A dump does not hold its method's inputs. But a logged value may be a part of one, as a selected
position is, or the rows that it looked up in a table, as an embedding is.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdb.accuracy.device import evaluate as ev
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.ingest.records import kernels
from etdb.ingest.records.graph import GraphNode
from etdb.store.rows import Row
from etdb.values.literals import parse_shape, parse_sizes

_INTEGERS = ("int32", "int64")
#: Each element of their results is an element of their input.
_SELECTING = {*kernels.LAYOUT_FAMILIES, "select", "slice"}
#: A row that was looked up is within this of the table's, even if the table was dequantized.
_RTOL = 1e-5


class IntegerInputs:
    """Recovers the inputs of one method's calls. `constants` is by the names of graph values."""

    def __init__(
        self, graph: StoredGraph, constants: Mapping[str, Any], load: Callable[[Row], Any]
    ) -> None:
        self._graph, self._constants, self._load = graph, constants, load
        self._declared = [value for value in graph.top_level("input") if value.literal is None]
        self._table = cache(self._table_of)
        self._nodes = {node.name: node for node in graph.graph.nodes}

    def recover(self, logged: Mapping[int, Row]) -> list[Any] | None:
        """Return the inputs, or None unless every element that an operator reads is found."""
        shapes = self._missing_shapes(logged)
        if not shapes:
            return None
        # Number the unknown elements, and follow the numbers through the graph.
        counts = [math.prod(shape) for shape in shapes.values()]
        numbers = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
        numbered = {
            str(id_): ev.to_torch(own.reshape(shapes[id_]), "int64")
            for id_, own in zip(shapes, numbers, strict=True)
        }
        found = self._elements(numbered, logged)
        if found is None:
            return None
        inputs = []
        for value in self._declared:
            if value.id in logged:
                inputs.append(self._load(logged[value.id]))
            else:
                own = [found.get(n, 0) for n in _flat(numbered[str(value.id)])]
                array = np.array(own, value.dtype).reshape(shapes[value.id])
                inputs.append(ev.to_torch(array, value.dtype))
        return inputs

    def _missing_shapes(self, logged: Mapping[int, Row]) -> dict[int, list[int]] | None:
        """Return the shape of each input that was not logged, if all are tensors of integers."""
        symbols: dict[int | str, int] = {}
        for id_, row in logged.items():
            declared = parse_shape(self._graph.values[id_].shape) or ()
            symbols.update(zip(declared, parse_sizes(row.shape) or (), strict=False))
        shapes = {}
        for value in (value for value in self._declared if value.id not in logged):
            shape = parse_shape(value.shape)
            if shape is None or value.dtype not in _INTEGERS:
                return None
            if any(isinstance(size, str) and size not in symbols for size in shape):
                return None
            shapes[value.id] = [size if isinstance(size, int) else symbols[size] for size in shape]
        return shapes

    def _elements(
        self, numbered: dict[str, Any], logged: Mapping[int, Row]
    ) -> dict[int, int] | None:
        """Return the value of each element that is read, by its number."""
        parts, readers = self._follow(numbered)
        found: dict[int, int] = {}
        for name in (name for name in parts if int(name) in logged):
            elements = _flat(self._load(logged[int(name)]))
            if len(elements) != len(numbers := _flat(parts[name])):
                return None
            found.update(zip(numbers, elements, strict=True))
        lookups: dict[int, list[tuple[NDArray[Any], NDArray[Any]]]] = {}
        used_otherwise = set()
        for node, name in readers:
            numbers = _flat(parts[name])
            if found.keys() >= set(numbers):
                continue
            row = logged.get(int(node.results[0])) if node.results else None
            table = self._table(node.name, name) if row else None
            results = _as_numbers(self._load(row)) if row else None
            if table is None or results is None or results.size != len(numbers) * table.shape[1]:
                used_otherwise.update(numbers)
                continue
            for number, result in zip(numbers, results.reshape(len(numbers), -1), strict=True):
                lookups.setdefault(number, []).append((table, result))
        for number in lookups.keys() - found.keys():
            indices = _indices(lookups[number])
            if not indices or (len(indices) > 1 and number in used_otherwise):
                return None
            found[number] = min(indices)
        return found if found.keys() >= used_otherwise else None

    def _follow(
        self, numbered: dict[str, Any]
    ) -> tuple[dict[str, Any], list[tuple[GraphNode, str]]]:
        """Return the values that are parts of the inputs, and the other nodes that read them."""
        reached, readers = dict(numbered), []
        for node in self._graph.graph.nodes:
            names = [name for _, name in node.inputs]
            tensors = [name for name in names if ev.is_tensor(reached.get(name))]
            if not tensors or "assert" in node.op:
                continue
            family = kernels.op_family(node.op)
            results = [self._graph.values[int(name)] for name in node.results]
            is_part = family in _SELECTING and all(each.dtype in _INTEGERS for each in results)
            if (is_part or family == "sym_size") and reached.keys() >= set(names):
                computed = ev.evaluate_part(self._graph.graph, node.results, reached.get)
                if not any(isinstance(each, ev.Unknown) for each in computed.values()):
                    reached.update(computed)
                    continue
            readers += [(node, name) for name in tensors]
        return {name: each for name, each in reached.items() if ev.is_tensor(each)}, readers

    def _table_of(self, node_name: str, indices: str) -> NDArray[Any] | None:
        """Return what a node gives for each index, if it looks rows up in a constant table."""
        node = self._nodes[node_name]
        is_lookup = kernels.op_family(node.op).startswith("embedding") or (
            node.op == "aten.index.Tensor" and node.arguments["indices"] == [{"value": indices}]
        )
        if not is_lookup or ("indices", indices) not in node.inputs:
            return None
        count = (parse_shape(self._graph.values[int(node.inputs[0][1])].shape) or [""])[0]
        if isinstance(count, str):
            return None
        given = {**self._constants, indices: ev.to_torch(np.arange(count), "int64")}
        [rows] = ev.evaluate_part(self._graph.graph, node.results[:1], given.get).values()
        return _as_numbers(rows).reshape(count, -1) if ev.is_tensor(rows) else None


def _indices(lookups: list[tuple[NDArray[Any], NDArray[Any]]]) -> set[int]:
    """Return the indices that fit all the lookups whose result is a row of their table.

    If none is, a lookup is faulty. The nearest row then shows that, whatever the index was.
    """
    if matches := [rows for each in lookups if (rows := set(_equal_rows(*each)))]:
        return set.intersection(*matches)
    table, result = lookups[0]
    return {int(np.argmin(np.einsum("ij,ij->i", table, table) - 2 * (table @ result)))}


def _equal_rows(table: NDArray[Any], result: NDArray[Any]) -> Iterator[int]:
    for index in np.flatnonzero(np.isclose(table[:, 0], result[0], _RTOL, 0)):
        if np.allclose(table[index], result, _RTOL, 0):
            yield int(index)


def _as_numbers(tensor: Any) -> NDArray[Any]:
    """Return finite float32 elements, in which a mask's infinities can be subtracted."""
    return ev.to_numpy(tensor.float().nan_to_num().clamp_(-1e9, 1e9))[0]


def _flat(tensor: Any) -> list[int]:
    return list(tensor.flatten().tolist())
