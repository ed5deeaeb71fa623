"""Describe one operator, value or graph, with its neighbours."""

import json

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.queries.choice import shown_stages
from etdb.queries.graph.stage_index import Content, Element, StageIndex, keys
from etdb.results import Node
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.text.arguments import option
from etdb.timing.events import full_name, source_line


def node(
    connection: sa.Connection, wanted: str, name: str | None, stage: str | None, method: str | None
) -> Node:
    stages = shown_stages(connection, name, method, stage)
    indexes = [StageIndex(connection, row) for row in stages]
    found = [(index.stage, element) for index in indexes for element in index.matches(wanted)]
    if not found:
        choices = dict.fromkeys(choice for index in indexes for choice in index.names())
        raise names.unknown("node", wanted, list(choices))
    methods = sorted({row.method_name for row, _ in found})
    if len(methods) > 1:
        listed = names.listed(methods)
        raise UsageError(
            f"several methods have a node {wanted!r}; pass {option('method')} one of: {listed}"
        )
    if len(found) > 1:
        listed = names.listed([element.key for _, element in found])
        raise UsageError(f"several nodes are called {wanted!r}; name one of: {listed}")
    return _describe(connection, *found[0])


def _describe(connection: sa.Connection, stage: Row, element: Element) -> Node:
    """Build the `Node` for an element, reading the details that the index does not hold."""
    called_at, arguments, origins = None, None, {}
    if element.kind in ("operator", "module"):  # Only a recorded module has a source line.
        table = s.operator if element.kind == "operator" else s.graph
        query = sa.select(s.source).join(table).where(table.c.id == element.id)
        called_at = connection.execute(query).first()
    if element.kind == "operator":
        texts = sa.select(s.operator_text.c.arguments).join(s.operator)
        arguments = connection.scalar(texts.where(s.operator.c.id == element.id))
        origins = read_origins(connection, stage.id, element.id)
    content = element.contents[0] if len(element.contents) == 1 else Content(None, None, None)
    return Node(
        name=element.key,
        kind=element.kind,
        op=element.op or None,
        method=stage.method_name,
        stage=stage.name,
        module=next((graph.key for graph in element.ancestors() if graph.kind == "module"), None),
        source=source_line(called_at.file, called_at.line) if called_at else None,
        code=called_at.code if called_at else None,
        dtype=content.dtype,
        shape=content.shape,
        backend=element.backend,
        inputs=tuple(keys(element.inputs)),
        consumers=tuple(keys(element.consumers)),
        elements=tuple(keys(element.elements)),
        origins=tuple(origins.get(element.id, ())),
        arguments=json.loads(arguments or "{}"),
    )


def read_origins(
    connection: sa.Connection, stage_id: int, operator_id: int | None = None
) -> dict[int, list[tuple[str, str]]]:
    """Return the origins of a stage's operators, or of one of them, each as (stage, name)."""
    o, link = s.operator.c, s.operator_origin.c
    later = s.operator.alias()
    query = (
        sa.select(link.operator_id, s.stage.c.name, o.branch, o.name)
        .select_from(s.operator_origin.join(s.operator, o.id == link.origin_id))
        .join(s.stage, s.stage.c.id == o.stage_id)
        .join(later, later.c.id == link.operator_id)
        .where(later.c.stage_id == stage_id if operator_id is None else later.c.id == operator_id)
        .order_by(o.id)
    )
    rows = connection.execute(query).all()
    return grouped((id_, (stage, full_name(branch, name))) for id_, stage, branch, name in rows)
