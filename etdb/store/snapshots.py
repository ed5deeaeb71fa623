"""Read a stored msprobe dump or capture back as snapshots."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.blobs import read_array
from etdb.store.rows import Row, driver_rows
from etdb.values.literals import parse_sizes
from etdb.values.snapshots import CallNode, CallValue, Snapshot, Statistics, as_statistics


def has_snapshots(connection: sa.Connection, run: Row) -> bool:
    """Return whether the run is an msprobe dump or a capture."""
    return connection.execute(recorded_stages(run.id).limit(1)).first() is not None


def recorded_stages(run_id: int) -> sa.Select[Any]:
    """Select a run's rows of `stage` with their `step` and `rank`, in iteration order."""
    i = s.iteration.c
    query = sa.select(s.stage, i.step, i.rank).join(s.iteration, i.id == s.stage.c.iteration_id)
    return query.where(i.run_id == run_id).order_by(i.position)


def read_snapshots(connection: sa.Connection, run: Row) -> Iterator[Snapshot]:
    """Yield a snapshot per step and rank. A value's `read` needs the connection open."""
    for stage in connection.execute(recorded_stages(run.id)).all():
        root, nodes = _read_nodes(connection, stage.id)
        graphs = {node.graph_id: node for node in (root, *nodes)}
        operators = {node.operator_id: node for node in nodes}
        _read_values(connection, stage.id, s.tensor.c.graph_id, s.graph, graphs)
        _read_values(connection, stage.id, s.tensor.c.operator_id, s.operator, operators)
        yield Snapshot(stage.step, stage.rank, root, nodes, stage.iteration_id)


def _read_nodes(connection: sa.Connection, stage_id: int) -> tuple[CallNode, list[CallNode]]:
    g, o = s.graph.c, s.operator.c
    own_columns = {
        s.graph: (g.parent_id, g.kind, g.class_name),
        s.operator: (o.graph_id, sa.literal("operator"), o.op),
    }
    found: dict[int, tuple[CallNode, int]] = {}  # By position, each with its parent's id.
    for table, columns in own_columns.items():
        t = table.c
        query = (
            sa.select(t.id, t.position, t.name, t.module, t.is_backward, *columns)
            .add_columns(s.source.c.file, s.source.c.line, s.source.c.code)
            .select_from(table.outerjoin(s.source))
            .where(t.stage_id == stage_id)
        )
        for row in driver_rows(connection, query):
            id_, position, name, module, is_backward, parent_id, kind, op, file, line, code = row
            node = CallNode(name, kind, None, [], module, op, bool(is_backward))
            node.source, node.code = file and f"{file}:{line}", code or None
            node.graph_id, node.operator_id = (id_, None) if table is s.graph else (None, id_)
            found[position] = node, parent_id
    *ordered, (root, _) = (found[position] for position in sorted(found))
    graphs = {node.graph_id: node for node, _ in found.values()}
    for node, parent_id in ordered:
        node.parent = graphs[parent_id]
        node.parent.children.append(node)
    return root, [node for node, _ in ordered]


def _read_values(
    connection: sa.Connection,
    stage_id: int,
    owner_id: sa.ColumnElement[int],
    owners: sa.Table,
    nodes: dict[int | None, CallNode],
) -> None:
    t = s.tensor.c
    query = (
        sa.select(owner_id, t.id, t.name, t.kind, t.dtype, t.shape, t.literal, t.requires_grad)
        .add_columns(t.checksum, t.missing_reason, t.blob_id, s.blob.c.sha256, t.recorded_nans)
        .add_columns(t.recorded_max, t.recorded_min, t.recorded_mean, t.recorded_norm)
        .select_from(s.tensor.join(owners, owners.c.id == owner_id).outerjoin(s.blob))
        .where(owners.c.stage_id == stage_id)
        .order_by(owners.c.id, t.id)  # As the indexes have them, so nothing is sorted.
    )
    for (
        owner, id_, name, role, dtype, shape_text, literal, requires_grad,
        checksum, missing, blob_id, content_hash, nans, max_, min_, mean, norm,
    ) in driver_rows(connection, query):  # fmt: skip
        shape = parse_sizes(shape_text)
        if literal is None:
            numbers = as_statistics((max_, min_, mean, norm))
        else:
            numbers = _scalar_statistics(dtype, literal)
        if nans:
            numbers = numbers._replace(**dict.fromkeys(nans.split(), math.nan))
        flag = None if requires_grad is None else bool(requires_grad)
        value = CallValue(name, role, dtype, shape, literal, numbers, flag, checksum, content_hash)
        value.missing, value.tensor_id = missing, id_
        if blob_id is not None:
            value.read = partial(read_array, connection, blob_id, dtype, shape or ())
        nodes[owner].values.append(value)


def _scalar_statistics(dtype: str, literal: str) -> Statistics:
    """Return a scalar's statistics: a number is its own max, min, mean and norm."""
    if not dtype.startswith(("int", "uint", "float")):
        return Statistics()
    try:
        return Statistics(*[float(literal)] * 4)
    except ValueError:
        return Statistics()
