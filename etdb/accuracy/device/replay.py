"""Evaluate a method's graph in PyTorch, on the inputs of one iteration."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from etdb.accuracy.device import evaluate as ev
from etdb.accuracy.device import values
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.ingest.records.graph import GraphNode
from etdb.queries.catalog.contents import ArrayReader
from etdb.queries.catalog.logged import Key
from etdb.store import schema as s
from etdb.store.labels import HELD_KINDS
from etdb.store.rows import Row, quick_rows
from etdb.values.literals import parse_scalar
from etdb.values.snapshots import CallValue

#: By key, a function that is given what the graph computed and returns what to use instead.
Corrections = Mapping[Key, Callable[[Any], Any]]


@dataclass
class Replayed:
    computed: dict[Key, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)  # The mutable buffers afterwards.
    obstacles: dict[str, None] = field(default_factory=dict)  # Why some values are unknown.
    #: The ids of the values that could not be computed, and were taken from the device.
    trusted: set[int] = field(default_factory=set)

    def value(self, key: Key | None) -> CallValue | None:
        return as_value(self.computed.get(key) if key else None)


def as_value(computed: Any) -> CallValue | None:
    if isinstance(computed, bool | int | float):
        return values.computed(computed, type(computed).__name__)
    return values.computed(*ev.to_numpy(computed)) if ev.is_tensor(computed) else None


class Replayer:
    def __init__(self, connection: sa.Connection, graph: StoredGraph, stage_id: int) -> None:
        self._arrays = ArrayReader(connection)
        self._graph = graph
        self._declared = graph.top_level("input", *HELD_KINDS)
        query = sa.select(s.tensor).join(s.value, s.value.c.id == s.tensor.c.value_id)
        rows = quick_rows(connection, query.where(s.value.c.stage_id == stage_id))
        #: The record's parameters, buffers and constants, by qualified name.
        self.weights = {
            value.qualified_name: _not_stored(value)
            for value in self._declared
            if value.kind != "input"
        } | {row.name: self.load(row) for row in rows}
        #: By the name of each buffer that the graph changes, the output that is its new contents.
        self.updated = {
            output.qualified_name: output
            for output in graph.top_level("output")
            if output.output_role == "buffer_mutation"
        }

    def load(self, row: Row) -> Any:
        array = self._arrays(row)
        return array.item() if row.literal is not None else ev.to_torch(array, row.dtype)

    def arguments(self, inputs: Sequence[Any], state: Mapping[str, Any]) -> dict[str, Any]:
        """Return the graph's arguments by name. `inputs` may omit scalars fixed at export."""
        has_literals = len(inputs) == sum(value.kind == "input" for value in self._declared)
        pending = iter(inputs)
        arguments = {}
        for value in self._declared:
            if value.kind != "input":
                found = state.get(value.qualified_name, self.weights[value.qualified_name])
            elif value.literal is not None and not has_literals:
                is_plain = value.dtype in ("bool", "float") or value.literal.lstrip("-").isdigit()
                text = value.literal.lower()
                found = parse_scalar(value.dtype, text) if is_plain else _not_stored(value)
            else:
                found = next(pending, _not_stored(value))
            arguments[str(value.id)] = found
        return arguments

    def replay(
        self,
        arguments: Mapping[str, Any],
        logged: dict[Key, Row],
        corrections: Corrections,
        is_forced: bool,
    ) -> Replayed:
        """Evaluate once. With `is_forced`, operators read logged values and inherit no error."""
        inputs = (value.id for value in self._declared if value.kind == "input")
        replayed = Replayed({(id_, 0): arguments[str(id_)] for id_ in inputs})
        passes: Counter[str] = Counter()
        wanted = {value_id for value_id, _ in logged}

        def observe(node: GraphNode, results: list[Any]) -> list[Any]:
            passed_on = []
            for name, computed in zip(node.results, results, strict=True):
                key = (int(name), passes[name])
                passes[name] += 1
                result = corrections[key](computed) if key in corrections else computed
                is_unknown = isinstance(result, ev.Unknown)
                if key[0] in wanted:
                    replayed.computed[key] = result
                    if is_unknown:
                        replayed.obstacles[result.why] = None
                        replayed.trusted.add(key[0])
                use_logged = key in logged and (is_forced or is_unknown)
                passed_on.append(self.load(logged[key]) if use_logged else result)
            return passed_on

        outputs = ev.evaluate(self._graph.graph, list(arguments.values()), observe)
        replayed.state = {name: outputs[row.position] for name, row in self.updated.items()}
        return replayed


def _not_stored(value: Row) -> ev.Unknown:
    return ev.Unknown(f"{value.qualified_name or value.name} is not stored")
