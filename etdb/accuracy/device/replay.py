"""Evaluate a method's graph in PyTorch, on the inputs of one iteration."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from etdb.accuracy.device import evaluate as ev
from etdb.accuracy.device import values
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.ingest.records.graph import GraphNode
from etdb.queries.catalog.contents import array_of
from etdb.queries.catalog.logged import Key
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.values.literals import parse_scalar
from etdb.values.snapshots import CallValue


@dataclass
class Replayed:
    computed: dict[Key, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)  # The mutable buffers afterwards.
    obstacles: dict[str, None] = field(default_factory=dict)  # Why some values are unknown.
    #: The ids of the values that could not be computed, and were taken from the device.
    trusted: set[int] = field(default_factory=set)

    def value(self, key: Key | None) -> CallValue | None:
        found = self.computed.get(key) if key else None
        if isinstance(found, bool | int | float):
            return values.computed(found, type(found).__name__)
        return values.computed(*ev.to_numpy(found)) if ev.is_tensor(found) else None


class Replayer:
    def __init__(self, connection: sa.Connection, graph: StoredGraph, stage_id: int) -> None:
        self._connection = connection
        self._graph = graph
        query = sa.select(s.tensor).join(s.value, s.value.c.id == s.tensor.c.value_id)
        rows = connection.execute(query.where(s.value.c.stage_id == stage_id)).all()
        self._weights = {row.name: self._load(row) for row in rows}
        self._updated = {
            output.position: output.qualified_name
            for output in graph.top_level("output")
            if output.output_role == "buffer_mutation"
        }
        #: The mutable buffers, by `is_forced`. A forced replay follows the device's values.
        self._states: dict[bool, dict[str, Any]] = {False: {}, True: {}}

    def keep_state(self, free: Replayed, forced: Replayed) -> None:
        """Start the next iteration with the buffers as these replays left them."""
        self._states = {False: free.state, True: forced.state}

    def forget_state(self) -> None:
        """Mark the mutable buffers as unknown, after an iteration that could not be replayed."""
        why = "depends on what an earlier iteration, whose inputs are not known, left in it"
        unknown = {name: ev.Unknown(f"{name} {why}") for name in self._updated.values()}
        self._states = {False: unknown, True: unknown}

    def _load(self, row: Row) -> Any:
        array = array_of(self._connection, row)
        return array.item() if row.literal is not None else ev.to_torch(array, row.dtype)

    def replay(self, inputs: Sequence[Row], logged: dict[Key, Row], is_forced: bool) -> Replayed:
        """Evaluate once. With `is_forced`, operators read logged values and inherit no error."""
        replayed = Replayed()
        passes: Counter[str] = Counter()
        wanted = {value_id for value_id, _ in logged}

        def observe(node: GraphNode, results: list[Any]) -> list[Any]:
            passed_on = []
            for name, result in zip(node.results, results, strict=True):
                key = (int(name), passes[name])
                passes[name] += 1
                is_unknown = isinstance(result, ev.Unknown)
                if key[0] in wanted:
                    replayed.computed[key] = result
                    if is_unknown:
                        replayed.obstacles[result.why] = None
                        replayed.trusted.add(key[0])
                use_logged = key in logged and (is_forced or is_unknown)
                passed_on.append(self._load(logged[key]) if use_logged else result)
            return passed_on

        arguments = self._arguments(inputs, self._states[is_forced], replayed)
        outputs = ev.evaluate(self._graph.graph, arguments, observe)
        replayed.state = {name: outputs[position] for position, name in self._updated.items()}
        return replayed

    def _arguments(
        self, inputs: Sequence[Row], state: dict[str, Any], replayed: Replayed
    ) -> list[Any]:
        """Return the graph's arguments. `inputs` may omit scalars that were fixed at export."""
        declared = self._graph.top_level("input", "parameter", "buffer", "constant")
        has_literals = len(inputs) == sum(value.kind == "input" for value in declared)
        pending = iter(inputs)
        arguments = []
        for value in declared:
            name = value.qualified_name
            missing = ev.Unknown(f"{name or value.name} is not stored")
            if value.kind != "input":
                arguments.append(state.get(name, self._weights.get(name, missing)))
            elif value.literal is not None and not has_literals:
                is_plain = value.dtype in ("bool", "float") or value.literal.lstrip("-").isdigit()
                text = value.literal.lower()
                arguments.append(parse_scalar(value.dtype, text) if is_plain else missing)
            else:
                row = next(pending, None)
                arguments.append(missing if row is None else self._load(row))
                replayed.computed[value.id, 0] = arguments[-1]
        return arguments
