"""Narrowing a cause down to the weights that differ between the program and the record."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import sqlalchemy as sa
from msgspec.structs import replace
from numpy.typing import NDArray

from etdb.accuracy.compare.results import Result
from etdb.accuracy.device.method import DeviceMethod, Site
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.queries.catalog.contents import array_of
from etdb.store import schema as s
from etdb.store.blobs import read_blob
from etdb.store.labels import common_module, module_label
from etdb.store.names import listed
from etdb.store.rows import Row
from etdb.timing.recording import place
from etdb.values import dtypes

_CARRIERS = ("permute", "view", "dequantize", "_to_", "clone", "expand", "squeeze")


def explain(method: DeviceMethod, sites: Sequence[Site], result: Result) -> Result:
    """Add to the cause which modules it stands for, and whether their weights differ."""
    cause = result.cause
    if cause is None or method.graph is None:
        return result
    site = sites[result.nodes.index(cause.node)]
    differing = dict(_Weights(method, method.graph).differing(site.operators))
    if cause.origin == "neither" and _has_unlogged_inputs(method.graph, site):
        cause = replace(cause, origin="unknown", explanation="not all of its inputs were logged")
    words = [] if differing else [cause.explanation]
    if site.is_delegate:
        modules = list(dict.fromkeys(module_label(op.module) for op in site.operators))
        words.insert(0, f"it is a delegate that holds {listed(modules)}")
    if differing:
        words.append(f"the program's weights differ from the record's: {listed(list(differing))}")
        cause.node.target.module = common_module(op.module for op in differing.values())
    if len({op.source_id for op in differing.values()}) == 1:
        first = next(iter(differing.values()))
        cause.node.target.source = place(first.file, first.line)
        cause.node.target.code = first.code
    origin = "parameters" if differing else cause.origin
    result.cause = replace(cause, origin=origin, explanation="; ".join(words))
    return result


def _has_unlogged_inputs(graph: StoredGraph, site: Site) -> bool:
    """A nested graph's inputs, and what it returns, are handed over without being logged."""
    if site.is_delegate:
        return False
    known = {slot.key[0] for slot in site.slots if slot.key}
    known |= {v.id for v in graph.of_the_root("input", "parameter", "buffer", "constant")}
    return any(id_ not in known for op in site.operators for id_ in graph.reads[op.id])


class _Weights:
    def __init__(self, method: DeviceMethod, graph: StoredGraph) -> None:
        self._method = method
        self._graph = graph
        self._blob = cache(lambda blob_id: read_blob(method.connection, blob_id))

    def differing(self, operators: Sequence[Row]) -> Iterator[tuple[str, Row]]:
        """Each weight, with the operator that computes with it."""
        for operator in (op for op in operators if not _is_carrier(op)):
            for value_id in self._graph.reads[operator.id]:
                weight = self._behind(value_id)
                recorded = self._recorded(weight.id) if weight else None
                if weight and recorded and self._differs(operator, weight, recorded):
                    yield weight.qualified_name, operator

    def _behind(self, value_id: int) -> Row | None:
        value = self._graph.values[value_id]
        while value.operator_id is not None:
            reads = self._graph.reads[value.operator_id]
            if not reads or not _is_carrier(self._graph.operators[value.operator_id]):
                return None
            value = self._graph.values[reads[0]]
        return value if value.qualified_name else None

    def _recorded(self, value_id: int) -> Row | None:
        query = sa.select(s.tensor).where(s.tensor.c.value_id == value_id)
        return self._method.connection.execute(query).first()

    def _differs(self, operator: Row, weight: Row, recorded: Row) -> bool:
        """A backend reorders a weight's elements, so they are compared in sorted order."""
        numbers = array_of(self._method.connection, recorded)
        forms = [numbers, *self._folded(operator, numbers)]
        for data in self._in_program(weight.qualified_name):
            if len(data) == numbers.size * (dtypes.item_size(recorded.dtype) or 0):
                held = np.sort(dtypes.to_array(data, recorded.dtype))
                if not any(_is_close(held, np.sort(form, axis=None)) for form in forms):
                    return True
        return False

    def _in_program(self, name: str) -> Iterator[bytes]:
        use, stretch = s.byte_use.c, s.byte_range.c
        named = sa.select(s.byte_use).where(
            use.method_id == self._method.id, use.weight_name == name
        )
        for row in self._method.connection.execute(named.where(use.role != "scales")).all():
            ids = sa.select(use.byte_range_id).where(use.data_key == row.data_key)
            own = stretch.id == row.byte_range_id if row.byte_range_id else stretch.id.in_(ids)
            model = sa.select(s.method.c.model_id).where(s.method.c.id == self._method.id)
            files = sa.select(s.artifact.c.id).where(s.artifact.c.model_id.in_(model))
            for file in (s.program, s.data_file):
                query = sa.select(s.byte_range, file.c.blob_id).join(file)
                for found in self._method.connection.execute(
                    query.where(own, file.c.artifact_id.in_(files))
                ).all():
                    yield self._blob(found.blob_id)[found.offset_bytes :][: found.size_bytes]

    def _folded(self, operator: Row, numbers: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """The weight or bias as it is once the batch norm that follows has been folded in."""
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


def _is_carrier(operator: Row) -> bool:
    return any(word in operator.op for word in _CARRIERS)


def _is_close(held: NDArray[Any], recorded: NDArray[Any]) -> bool:
    """Folding rounds, and a backend may hold a weight in fewer bits."""
    spread = float(np.abs(recorded.astype(np.float64)).max(initial=0))
    return bool(np.allclose(held, recorded, rtol=1e-5, atol=1e-6 * spread, equal_nan=True))
