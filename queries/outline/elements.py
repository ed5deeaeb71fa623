"""Read everything that the browser shows of one stage, in one transaction.

Nothing is read later, so a load that changes the database meanwhile cannot mix two models.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import sqlalchemy as sa

from etdb.notes import warn
from etdb.queries.graph.node import read_origins
from etdb.queries.graph.stage_index import Element, StageIndex
from etdb.queries.outline.times import MODULE_CLASS, OPERATOR_TYPE, OutlineTimes
from etdb.queries.outline.viewpoint import Viewpoint, locate
from etdb.store import schema as s
from etdb.store.rows import grouped
from etdb.timing.events import source_line

CPU = "CPU"
NO_GRAPH = "no graph is stored, so no module or source line is known; load an ETRecord with it"
_TYPE_KINDS = {"operator": OPERATOR_TYPE, "module": MODULE_CLASS}


class SourceCode(NamedTuple):
    line: str  # As `file:line`.
    code: str | None


class Outline:
    """A stage's tree of elements. A type is an element outside it, which holds its instances."""

    def __init__(self, connection: sa.Connection, wanted: Viewpoint) -> None:
        located = locate(connection, wanted)
        self.viewpoint, self.choices = located.viewpoint, located.choices
        self.sources: dict[Element, SourceCode] = {}
        self.arguments: dict[Element, str | None] = {}  # As JSON.
        #: The operators of an earlier stage that each came from, as (stage, name).
        self.origins: dict[Element, list[tuple[str, str]]] = {}
        #: How many of the operators in an element each backend has; None where that is unknown.
        self.backends: dict[Element, Counter[str | None]] = defaultdict(Counter)
        self.aliases: dict[Element, list[str]] = {}
        self.types: dict[tuple[str, str], Element] = {}
        index = StageIndex(connection, located.stage) if located.stage else None
        if index:
            self.root = next(iter(index.graphs.values()))
            self._read_operators(connection, index)
            self._read_call_sites(connection, index)
            origins = read_origins(connection, index.stage.id)
            self.origins = {index.operators[id_]: own for id_, own in origins.items()}
            self._group(index)
        else:
            name = self.viewpoint.method or self.viewpoint.name
            self.root = Element(0, "root", name, None, key=name)
            warn(NO_GRAPH)
        self.times = OutlineTimes()
        self.times.read(connection, self.viewpoint, self.root, index)
        if index:
            self.times.read_totals(self.viewpoint, index, self.types.values())
        nodes = (
            chain(index.graphs.values(), index.operators.values(), index.values.values())
            if index
            else (self.root, *self.root.elements)
        )
        #: By kind and key.
        self.elements = self.types | {(node.kind, node.key): node for node in nodes}

    def type_of(self, element: Element) -> Element | None:
        return self.types.get((_TYPE_KINDS.get(element.kind, ""), element.op))

    @cached_property
    def slowest(self) -> Element | None:
        """The module with the most time of its own; at the top level, the slowest operator."""
        layer = next(iter(self.times.own), self.root)
        if layer in self.times.own and not self.times.median(self.times.own[layer]):
            return None  # All are below the timer's resolution.
        if layer is not self.root:
            return layer
        timed = [e for e in layer.elements if e.kind != "module" and e in self.times.total]
        return next(iter(self.times.slowest_first(timed)), None)

    def operators_in(self, graph: Element) -> Iterator[Element]:
        pending = [graph]
        while pending:
            element = pending.pop()
            if element.kind == "operator":
                yield element
            else:
                pending += reversed(element.elements)

    def _read_operators(self, connection: sa.Connection, index: StageIndex) -> None:
        o, where_called = s.operator.c, s.source.c["file", "line", "code"]
        query = (
            sa.select(o.id, s.operator_text.c.arguments, o.is_delegated, *where_called)
            .select_from(s.operator.outerjoin(s.operator_text).outerjoin(s.source))
            .where(o.stage_id == index.stage.id)
            .order_by(o.position)
        )
        for id_, arguments, is_delegated, file, line, code in connection.execute(query).all():
            operator = index.operators[id_]
            self.arguments[operator] = arguments
            if where := source_line(file, line):
                self.sources[operator] = SourceCode(where, code)
            if is_delegated is False:
                operator.backend = CPU
            for graph in operator.ancestors():
                self.backends[graph][operator.backend] += 1

    def _read_call_sites(self, connection: sa.Connection, index: StageIndex) -> None:
        """Only a recorded module has one."""
        query = sa.select(s.graph.c.id, s.source.c.file, s.source.c.line, s.source.c.code)
        query = query.join(s.source).where(s.graph.c.stage_id == index.stage.id)
        for id_, file, line, code in connection.execute(query):
            if where := source_line(file, line):
                self.sources[index.graphs[id_]] = SourceCode(where, code)

    def _group(self, index: StageIndex) -> None:
        self.aliases = grouped((element, alias) for alias, element in index.aliases)
        for element in chain(index.operators.values(), index.graphs.values()):
            if element.kind in _TYPE_KINDS and element.op:
                key = _TYPE_KINDS[element.kind], element.op
                if key not in self.types:
                    self.types[key] = Element(0, *key, None, key=element.op)
                self.types[key].elements.append(element)
                self.backends[self.types[key]].update(self.backends_of(element))

    def backends_of(self, element: Element) -> dict[str | None, int]:
        if element.kind == "operator":
            return {element.backend: 1}
        return self.backends.get(element) or {}
