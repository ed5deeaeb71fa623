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
from etdb.accuracy.device.method import DeviceMethod, Site
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.queries.catalog.contents import array_of
from etdb.store import schema as s
from etdb.store.blobs import read_blob
from etdb.store.labels import common_module, module_label
from etdb.store.names import listed
from etdb.store.rows import Row
from etdb.timing.recording import source_line
from etdb.values import dtypes

#: Operators that only rearrange or convert a weight on its way to the one that uses it.
_PASS_THROUGH = ("permute", "view", "dequantize", "_to_", "clone", "expand", "squeeze")


def add_weight_details(
    method: DeviceMethod, sites: Sequence[Site], result: StepResult
) -> StepResult:
    """Add to the cause the modules that it covers, and any of their weights that differ."""
    cause = result.cause
    if cause is None or method.graph is None:
        return result
    site = sites[result.nodes.index(cause.node)]
    differing = dict(_Weights(method, method.graph).differing(site.operators))
    if cause.origin == "neither" and _has_unlogged_inputs(method.graph, site):
        cause = replace(cause, origin="unknown", explanation="not all of its inputs were logged")
    text = [] if differing else [cause.explanation]
    if site.is_delegate:
        modules = list(dict.fromkeys(module_label(op.module) for op in site.operators))
        text.insert(0, f"it is a delegate that holds {listed(modules)}")
    if differing:
        text.append(f"the program's weights differ from the record's: {listed(list(differing))}")
        cause.node.target.module = common_module(op.module for op in differing.values())
    if len({op.source_id for op in differing.values()}) == 1:
        first = next(iter(differing.values()))
        cause.node.target.source = source_line(first.file, first.line)
        cause.node.target.code = first.code
    origin = "parameters" if differing else cause.origin
    result.cause = replace(cause, origin=origin, explanation="; ".join(text))
    return result


def _has_unlogged_inputs(graph: StoredGraph, site: Site) -> bool:
    """Return whether the call reads an unlogged value, such as a nested graph's input."""
    if site.is_delegate:
        return False
    known = {operand.key[0] for operand in site.operands if operand.key}
    known |= {v.id for v in graph.top_level("input", "parameter", "buffer", "constant")}
    return any(id_ not in known for op in site.operators for id_ in graph.reads[op.id])


class _Weights:
    def __init__(self, method: DeviceMethod, graph: StoredGraph) -> None:
        self._method = method
        self._graph = graph
        self._blob = cache(lambda blob_id: read_blob(method.connection, blob_id))

    def differing(self, operators: Sequence[Row]) -> Iterator[tuple[str, Row]]:
        """Yield the name of each weight that differs, with the operator that uses it."""
        for operator in (op for op in operators if not _is_pass_through(op)):
            for value_id in self._graph.reads[operator.id]:
                weight = self._source_weight(value_id)
                recorded = self._recorded(weight.id) if weight else None
                if weight and recorded and self._differs(operator, weight, recorded):
                    yield weight.qualified_name, operator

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
        for data in self._in_program(weight.qualified_name):
            if len(data) == numbers.size * (dtypes.item_size(recorded.dtype) or 0):
                actual = np.sort(dtypes.to_array(data, recorded.dtype))
                if not any(_is_close(actual, np.sort(variant, axis=None)) for variant in variants):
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
                    yield self._blob(found.blob_id)[found.offset_bytes :][: found.size_bytes]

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


def _is_close(actual: NDArray[Any], recorded: NDArray[Any]) -> bool:
    """Compare loosely, since folding rounds and a backend may store fewer bits."""
    spread = float(np.abs(recorded.astype(np.float64)).max(initial=0))
    return bool(np.allclose(actual, recorded, rtol=1e-5, atol=1e-6 * spread, equal_nan=True))
