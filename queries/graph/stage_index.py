"""One stage in memory: its graphs, operators and values, each with its neighbours."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, count
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.store import schema as s
from etdb.store.rows import Row, driver_rows
from etdb.timing.events import full_name
from etdb.values.literals import parse_shape


class Content(NamedTuple):
    """The dtype and the shape or literal of a value, or of one result of an operator."""

    dtype: str | None
    shape: tuple[int | str, ...] | None
    literal: str | None


class Element(Struct, eq=False):
    """A graph, an operator or a value. An operator stands for its results."""

    id: int  # In its own table.
    kind: str  # "operator", or the kind of a graph or a value.
    name: str
    parent: Element | None
    op: str = ""  # For a graph, its class.
    backend: str | None = None
    path: str = ""  # A module's, without the branch that its name may begin with.
    key: str = ""  # Unique in the stage. It is the name, unless that is taken.
    precision: str | None = None  # What an operator computes in.
    contents: list[Content] = field(default_factory=list)
    #: A graph's direct children, or the graphs that an operator calls.
    elements: list[Element] = field(default_factory=list)
    # These two are ordered sets. For a module, they hold only elements outside it.
    inputs: dict[Element, None] = field(default_factory=dict)
    consumers: dict[Element, None] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"  # Its fields lead to the whole graph.

    def ancestors(self) -> Iterator[Element]:
        """Yield the enclosing graphs, innermost first."""
        graph = self.parent
        while graph is not None:
            yield graph
            graph = graph.parent


class StageIndex:
    """The elements of a row of `choice.stages_of`, read in time linear in the stage's size."""

    def __init__(self, connection: sa.Connection, stage: Row, names_only: bool = False) -> None:
        """With `names_only`, leave out the operators' results, the edges and what a graph holds."""
        self.stage = stage
        # Each by its id, and in the order of the graph.
        self.graphs: dict[int, Element] = {}
        self.operators: dict[int, Element] = {}
        self.values: dict[int, Element] = {}
        self.by_key: dict[str, Element] = {}
        self.aliases: list[tuple[str, Element]] = []  # The names of results and weights.
        self._prefixes: dict[int | None, str] = {None: ""}  # The branches and delegates around.
        self._read_graphs(connection)
        self._read_operators(connection)
        if stage.iteration_id is not None:
            self._read_recorded(connection)
        elif names_only:
            self._read_value_names(connection)
        else:
            self._read_edges(connection, self._read_values(connection))
            self._fill_graphs()
            self._connect_modules()
        self._assign_keys()

    def matches(self, name: str) -> list[Element]:
        """Return the element with this key, or else those with this short name or alias."""
        if name in self.by_key:
            return [self.by_key[name]]
        found = [element for alias, element in self.aliases if alias == name]
        found += [e for key, e in self.by_key.items() if key.endswith(f"/{name}")]
        return list(dict.fromkeys(found))

    def names(self) -> list[str]:
        return [*self.by_key, *(alias for alias, _ in self.aliases)]

    def _read_graphs(self, connection: sa.Connection) -> None:
        g = s.graph.c
        query = sa.select(g.id, g.parent_id, g.kind, g.name, g.class_name, g.backend, g.module)
        rows = connection.execute(query.where(g.stage_id == self.stage.id).order_by(g.id))
        for id_, parent_id, kind, own_name, class_name, backend, path in rows:
            prefix = self._prefixes[parent_id]
            is_method = kind == "root" and not own_name
            name = self.stage.method_name if is_method else full_name(prefix, own_name)
            self._prefixes[id_] = name if kind in ("branch", "delegate") else prefix
            parent = self.graphs.get(parent_id)
            self.graphs[id_] = Element(id_, kind, name, parent, class_name or "", backend, path)

    def _read_operators(self, connection: sa.Connection) -> None:
        o = s.operator.c
        in_stage = o.stage_id == self.stage.id
        called = sa.func.coalesce(o.wrapped_op, o.op)
        query = sa.select(o.id, o.graph_id, o.branch, o.name, called, o.backend, o.precision)
        rows = driver_rows(connection, query.where(in_stage).order_by(o.position))
        for id_, graph_id, branch, name, op, backend, precision in rows:
            parent = self.graphs[graph_id]
            self.operators[id_] = Element(
                id_, "operator", full_name(branch, name), parent, op, backend, precision=precision
            )
        calls = (
            sa.select(s.subgraph).join(s.operator).where(in_stage).order_by(s.subgraph.c.position)
        )
        for call in connection.execute(calls):
            self.operators[call.operator_id].elements.append(self.graphs[call.graph_id])

    def _read_value_names(self, connection: sa.Connection) -> None:
        v = s.value.c
        query = sa.select(v.id, v.graph_id, v.name, v.kind)
        query = query.where(v.stage_id == self.stage.id, v.kind != "result").order_by(v.id)
        for id_, graph_id, name, kind in driver_rows(connection, query):
            name = full_name(self._prefixes[graph_id], name)
            self.values[id_] = Element(id_, kind, name, self.graphs[graph_id])

    def _read_values(self, connection: sa.Connection) -> dict[int, Element]:
        """Read the values, and return the element that stands for each, by the value's id."""
        v = s.value.c
        query = (
            sa.select(v.id, v.graph_id, v.name, v.kind, v.operator_id, v.returned_id)
            .add_columns(v.qualified_name, v.dtype, v.shape, v.literal)
            .where(v.stage_id == self.stage.id)
            .order_by(v.id)
        )
        shape_of = cache(parse_shape)
        holders: dict[int, Element] = {}
        for row in connection.execute(query).all():
            id_, graph_id, name, kind, operator_id, returned_id, weight, dtype, shape, literal = row
            name = full_name(self._prefixes[graph_id], name)
            if kind == "result":
                holder = self.operators[operator_id]
                if name != holder.name:
                    self.aliases.append((name, holder))
            else:
                holder = self.values[id_] = Element(id_, kind, name, self.graphs[graph_id])
                if weight and kind != "output":
                    self.aliases.append((weight, holder))
            holder.contents.append(Content(dtype, shape_of(shape), literal))
            holders[id_] = holder
            if returned_id is not None:
                holder.inputs[holders[returned_id]] = None
        return holders

    def _read_edges(self, connection: sa.Connection, holders: dict[int, Element]) -> None:
        e = s.edge.c
        query = (
            sa.select(e.operator_id, e.value_id)
            .join(s.operator, s.operator.c.id == e.operator_id)
            .where(s.operator.c.stage_id == self.stage.id)
            .order_by(e.operator_id, e.position)
        )
        for operator_id, value_id in connection.execute(query).all():
            self.operators[operator_id].inputs[holders[value_id]] = None
        for reader in self._nodes():
            for source in reader.inputs:
                source.consumers[reader] = None

    def _read_recorded(self, connection: sa.Connection) -> None:
        """Read recorded calls. They have no edges, so each is connected only to its own values."""
        calls: dict[int, Element] = {}
        for table, elements, owner_id in (
            (s.graph, self.graphs, s.tensor.c.graph_id),
            (s.operator, self.operators, s.tensor.c.operator_id),
        ):
            in_stage = table.c.stage_id == self.stage.id
            positions = connection.execute(sa.select(table.c.position, table.c.id).where(in_stage))
            calls |= {position: elements[id_] for position, id_ in positions}
            t = s.tensor.c
            query = sa.select(owner_id.label("owner"), t.id, t.kind, t.name, t.dtype, t.shape)
            query = query.add_columns(t.literal).join(table, table.c.id == owner_id).where(in_stage)
            for row in connection.execute(query.order_by(t.id)):
                self._add_recorded_value(elements[row.owner], row)
        for _, call in sorted(calls.items()):
            if call.parent:
                call.parent.elements.append(call)

    def _add_recorded_value(self, call: Element, row: Row) -> None:
        parent = call.parent if call.kind == "operator" else call
        value = self.values[row.id] = Element(row.id, row.kind, row.name, parent)
        value.contents.append(Content(row.dtype, parse_shape(row.shape), row.literal))
        is_result = row.kind in ("output", "gradient")
        source, reader = (call, value) if is_result else (value, call)
        reader.inputs[source] = source.consumers[reader] = None
        if is_result:
            call.contents += value.contents

    def _nodes(self) -> Iterable[Element]:
        return chain(self.operators.values(), self.values.values())

    def _assign_keys(self) -> None:
        for element in chain(self._nodes(), self.graphs.values()):
            element.key = element.name
            if element.key in self.by_key:
                element.key = next(k for k in _other_keys(element) if k not in self.by_key)
            self.by_key[element.key] = element

    def _fill_graphs(self) -> None:
        """List each graph's inputs and weights, then what runs in it in order, then its outputs."""
        outputs = [value for value in self.values.values() if value.kind == "output"]
        for value in self.values.values():
            if value.parent and value.kind != "output":
                value.parent.elements.append(value)
        listed: set[Element] = set()
        called = [graph for operator in self.operators.values() for graph in operator.elements]
        for element in chain(self.operators.values(), called, outputs):
            while element.parent and element not in listed:
                listed.add(element)
                element.parent.elements.append(element)
                element = element.parent

    def _connect_modules(self) -> None:
        around: dict[Element | None, set[Element]] = {
            graph: {g for g in (graph, *graph.ancestors()) if g.kind == "module"}
            for graph in self.graphs.values()
        }
        for reader in self._nodes():
            for source in reader.inputs:
                if source.parent is not reader.parent:
                    for module in around[reader.parent] - around[source.parent]:
                        module.inputs[source] = None
                    for module in around[source.parent] - around[reader.parent]:
                        module.consumers[reader] = None


def _other_keys(element: Element) -> Iterator[str]:
    if element.kind == "module":  # In the aten stage, a module `linear` holds an operator `linear`.
        yield f"self.{element.name}"
    yield from (f"{element.name}#{number}" for number in count(2))


def keys(elements: Iterable[Element]) -> list[str]:
    return [element.key for element in elements]
