"""Narrow a cause down to the weights that differ between the program and the ETRecord."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import sqlalchemy as sa
from msgspec.structs import replace
from numpy.typing import NDArray

from etdb.accuracy.compare.results import StepResult
from etdb.accuracy.compare.tolerance import default_bounds
from etdb.accuracy.device.by_site import blame_layer, holds
from etdb.accuracy.device.method import DeviceMethod, Site
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.queries.catalog.contents import array_of
from etdb.store import schema as s
from etdb.store.blobs import read_blob
from etdb.store.names import listed
from etdb.store.rows import Row
from etdb.values import dtypes
from etdb.values.slices import in_slices

#: Operators that only rearrange or convert a weight on its way to the one that uses it.
_PASS_THROUGH = ("permute", "view", "dequantize", "_to_", "clone", "expand", "squeeze")


def add_weight_details(
    method: DeviceMethod, sites: Sequence[Site], result: StepResult, suspects: Sequence[Row]
) -> bool:
    """Name the first of the suspects whose weights differ as the cause, if there is one."""
    found = result.divergence
    if found is None or method.graph is None:
        return False
    site = sites[result.nodes.index(found.node)]
    own = [op for op in suspects if holds(site, op)]
    if differing := dict(_Weights(method, method.graph).differing(own)):
        text = f"the program's weights differ from the record's: {listed(list(differing))}"
        found = replace(found, origin="parameters", explanation=text)
        result.divergence = blame_layer(found, site, list(differing.values())[:1], method)
        # The model's own code may read a module's buffer, as it does the table of a RoPE module.
        node = found.node.target
        node.module = node.module or next(iter(differing)).rpartition(".")[0]
    return bool(differing)


class _Weights:
    def __init__(self, method: DeviceMethod, graph: StoredGraph) -> None:
        self._method = method
        self._graph = graph
        self._blob = cache(lambda blob_id: read_blob(method.connection, blob_id))

    def differing(self, operators: Sequence[Row]) -> Iterator[tuple[str, Row]]:
        """Yield the name of each weight that differs, with the operator that uses it."""
        for operator in [op for op in operators if not _is_pass_through(op)] or operators:
            for value_id in self._graph.reads[operator.id]:
                weight = self._source_weight(value_id)
                recorded = self._recorded(weight.id) if weight else None
                if not (weight and recorded) or self._is_quantized_late(operator, recorded):
                    continue
                if self._differs(operator, weight, recorded):
                    yield self._name_of(weight), operator

    def _name_of(self, weight: Row) -> str:
        """Return its name in the float model, by which the program's bytes are known."""
        query = sa.select(s.quantizer.c.name).where(s.quantizer.c.value_id == weight.id)
        return str(self._method.connection.scalar(query.limit(1)) or weight.qualified_name)

    def _is_quantized_late(self, operator: Row, weight: Row) -> bool:
        """Return whether it is a quantized operator's float bias, which a backend makes int32."""
        graph = self._graph
        first = graph.operators.get(graph.values[graph.reads[operator.id][0]].operator_id)
        is_static = first is not None and first.op.endswith("dequantize_per_tensor.default")
        return is_static and "float" in weight.dtype

    def _source_weight(self, value_id: int) -> Row | None:
        value = self._graph.values[value_id]
        while value.operator_id is not None:
            reads = self._graph.reads[value.operator_id]
            if not reads or not _is_pass_through(self._graph.operators[value.operator_id]):
                return None
            value = self._graph.values[reads[0]]
        return value if value.qualified_name else None

    def _recorded(self, value_id: int) -> Row | None:
        query = sa.select(s.tensor).where(s.tensor.c.value_id == value_id)
        return self._method.connection.execute(query).first()

    def _differs(self, operator: Row, weight: Row, recorded: Row) -> bool:
        """Compare the elements in sorted order, since a backend may reorder them."""
        numbers = array_of(self._method.connection, recorded)
        variants = [numbers, *self._folded(operator, numbers)]
        for data in self._in_program(self._name_of(weight)):
            if len(data) == numbers.size * (dtypes.item_size(recorded.dtype) or 0):
                actual = np.sort(dtypes.to_array(data, recorded.dtype))
                rtol = max(1e-5, default_bounds(recorded.dtype).rtol / 10)
                if not any(_is_close(actual, np.sort(each, axis=None), rtol) for each in variants):
                    return True
            is_packed = 2 * len(data) == numbers.size and recorded.dtype == "int8"
            if is_packed and not _has_same_nibbles(data, numbers):
                return True
        return False

    def _in_program(self, name: str) -> Iterator[bytes]:
        use, ranges, execute = s.byte_use.c, s.byte_range.c, self._method.connection.execute
        model = sa.select(s.method.c.model_id).where(s.method.c.id == self._method.id)
        files = sa.select(s.artifact.c.id).where(s.artifact.c.model_id.in_(model))
        uses = sa.select(s.byte_use).where(use.method_id == self._method.id, use.role != "scales")
        for row in execute(uses.where(use.weight_name == name)).all():
            ids = sa.select(use.byte_range_id).where(use.data_key == row.data_key)
            own = ranges.id == row.byte_range_id if row.byte_range_id else ranges.id.in_(ids)
            for file in (s.program, s.data_file):
                query = sa.select(s.byte_range, file.c.blob_id).join(file)
                for found in execute(query.where(own, file.c.artifact_id.in_(files))).all():
                    start = found.offset_bytes
                    yield self._blob(found.blob_id)[start : start + found.size_bytes]

    def _folded(self, operator: Row, numbers: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """Yield the weight or bias with the batch norm that follows it folded in."""
        graph = self._graph
        for norm in (op for op in graph.operators.values() if "batch_norm" in op.op):
            source, *others = graph.reads[norm.id]
            rows = [self._recorded(value_id) for value_id in others]
            if graph.values[source].operator_id != operator.id or None in rows or len(rows) < 2:
                continue
            *affine, mean, variance = (array_of(self._method.connection, row) for row in rows)
            gamma, beta = affine if len(affine) == 2 else (1, 0)
            scale = gamma / np.sqrt(variance + json.loads(norm.arguments).get("eps", 0))
            if numbers.shape == scale.shape:
                yield (numbers - mean) * scale + beta
            for axis in (axis for axis in (0, 1) if numbers.shape[axis : axis + 1] == scale.shape):
                yield np.moveaxis(numbers, axis, -1) * scale


def _is_pass_through(operator: Row) -> bool:
    return any(word in operator.op for word in _PASS_THROUGH)


def _has_same_nibbles(data: bytes, numbers: NDArray[Any]) -> bool:
    """Count the 4-bit values, which a backend packs offset by 8 or in two's complement."""
    packed = np.bincount(np.frombuffer(data, np.uint8), minlength=256).reshape(16, 16)
    counts = packed.sum(axis=0) + packed.sum(axis=1)
    recorded = np.bincount(numbers.ravel() & 15, minlength=16)
    return np.array_equal(counts, recorded) or np.array_equal(counts, np.roll(recorded, 8))


def _is_close(actual: NDArray[Any], recorded: NDArray[Any], rtol: float) -> bool:
    """Compare loosely, since folding rounds and a backend may store fewer bits."""
    spread = max(float(recorded.max(initial=0)), -float(recorded.min(initial=0)))
    return all(
        np.allclose(left, right, rtol=rtol, atol=rtol * spread / 10, equal_nan=True)
        for left, right in in_slices(actual, recorded)
    )
