"""Write an msprobe dump or a capture, with an iteration and a stage for each snapshot."""

import math
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from etdb.ingest.decoding.span import Span
from etdb.ingest.records.recording import (
    MissingElementsError,
    RecordedNode,
    RecordedValue,
    Snapshots,
)
from etdb.ingest.rows.artifacts import storable, storable_path
from etdb.ingest.rows.shared_text import source_ids
from etdb.ingest.rows.tensors import statistics, write_blob
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.text.numbers import counted
from etdb.values.literals import shape_text
from etdb.values.snapshots import CallNode, CallValue, Snapshot, Statistics

#: The driver binds an integer much faster than a boolean.
_FLAGS = {None: None, False: 0, True: 1}
#: The columns of `tensor` that follow from a value's elements, or else from its statistics.
_NUMBERS = (
    "max_value",
    "min_value",
    "mean_value",
    "l2_norm",
    "nan_count",
    "infinity_count",
    "blob_id",
)
_UNKNOWN = (None,) * len(_NUMBERS)


def write_recording(
    writer: Writer, run_id: int, artifact_id: int, recording: Snapshots, file: str
) -> None:
    missing: list[str] = []
    for position, read in enumerate(recording.snapshots):
        snapshot = read()
        step, rank = snapshot.iteration, snapshot.rank
        stage_id = writer.add(
            s.stage,
            artifact_id=artifact_id,
            iteration_id=writer.add(
                s.iteration, run_id=run_id, position=position, step=step, rank=rank
            ),
            name=f"step{step}" if rank is None else f"step{step}/rank{rank}",
            is_linked=False,
        )
        _write_nodes(writer, stage_id, snapshot)
        nodes = [*snapshot.nodes, snapshot.root]
        _write_values(writer, artifact_id, nodes)
        missing += [value.missing for node in nodes for value in node.values if value.missing]
        for node in nodes:
            node.parent = None  # Frees the tree now: the cycle collector is paused in a load.
    if missing:
        warn(
            f"{file}: the elements of {counted(len(missing), 'tensor')} are missing, and will not "
            f"be compared. The first: {missing[0]}"
        )


def follow_moved_recording(writer: Writer, run_id: int, recording: Snapshots, span: Span) -> None:
    """Update the paths of a dump's large tensors when it is loaded again from a new folder."""
    of_run = s.artifact.c.run_id == run_id
    outside = sa.select(s.tensor.c.name).join(s.artifact).join(s.blob)
    names = set(writer.connection.scalars(outside.where(of_run, s.blob.c.path.is_not(None))))
    if not names or span.path is None:
        return
    for read in recording.snapshots:
        for node in read().nodes:
            for value in node.values:
                if value.name in names:
                    _write_elements(writer, value)
    path = storable_path(span.path)
    writer.connection.execute(s.artifact.update().where(of_run).values(path=path))


def _write_nodes(writer: Writer, stage_id: int, snapshot: Snapshot) -> None:
    root = snapshot.root
    traces: dict[CallNode, str | None] = {
        n: n.stack_trace for n in snapshot.nodes if isinstance(n, RecordedNode)
    }
    sources = source_ids(writer, traces.values())
    positions = {node: position for position, node in enumerate((*snapshot.nodes, root))}
    graphs, operators = _assign_ids(writer, root)

    def shared(nodes: list[CallNode]) -> dict[str, list[Any]]:
        return {
            "stage_id": [stage_id] * len(nodes),
            "name": [node.name for node in nodes],
            "module": [node.module for node in nodes],
            "position": [positions[node] for node in nodes],
            "is_backward": [_FLAGS[node.is_backward] for node in nodes],
            "source_id": [sources.get(traces.get(node)) for node in nodes],
        }

    writer.add_columns(
        s.graph,
        id=[node.graph_id for node in graphs],
        parent_id=[node.parent and node.parent.graph_id for node in graphs],
        kind=[node.kind for node in graphs],
        class_name=[node.op for node in graphs],
        **shared(graphs),
    )
    ops = [node.op for node in operators]
    writer.add_columns(
        s.operator,
        id=[node.operator_id for node in operators],
        graph_id=[node.parent and node.parent.graph_id for node in operators],
        scope_id=[root.graph_id] * len(operators),
        op=ops,
        op_type=ops,
        branch=[""] * len(operators),
        getitem_count=[0] * len(operators),
        **shared(operators),
    )


def _assign_ids(writer: Writer, root: CallNode) -> tuple[list[CallNode], list[CallNode]]:
    """Give each node its id, parents first. Return the graphs and the operators."""
    graphs: list[CallNode] = []
    operators: list[CallNode] = []
    pending = [root]
    while pending:
        node = pending.pop()
        pending += reversed(node.children)
        (operators if node.kind == "operator" else graphs).append(node)
    for node, row_id in zip(graphs, writer.new_ids(s.graph, len(graphs)), strict=True):
        node.graph_id = row_id
    for node, row_id in zip(operators, writer.new_ids(s.operator, len(operators)), strict=True):
        node.operator_id = row_id
    return graphs, operators


def _write_values(writer: Writer, artifact_id: int, nodes: list[CallNode]) -> None:
    values = [value for node in nodes for value in node.values]
    owners = [node for node in nodes for _ in node.values]
    if not values:
        return
    numbers = [_write_elements(writer, value) or _finite_statistics(value) for value in values]
    recorded = [value.statistics for value in values]
    high, low, mean, norm = zip(*recorded, strict=True)
    writer.add_columns(
        s.tensor,
        id=writer.new_ids(s.tensor, len(values)),
        artifact_id=[artifact_id] * len(values),
        graph_id=[node.graph_id for node in owners],
        operator_id=[node.operator_id for node in owners],
        name=[value.name for value in values],
        kind=[value.role for value in values],
        position=list(_positions_in_role(nodes)),
        dtype=[value.dtype for value in values],
        shape=[shape_text(value.shape) for value in values],
        literal=[value.literal for value in values],
        recorded_max=high,
        recorded_min=low,
        recorded_mean=mean,
        recorded_norm=norm,
        recorded_nans=[_nan_fields(each) for each in recorded],
        requires_grad=[_FLAGS[value.requires_grad] for value in values],
        checksum=[value.checksum for value in values],
        missing_reason=[value.missing for value in values],
        **dict(zip(_NUMBERS, zip(*numbers, strict=True), strict=True)),
    )


def _positions_in_role(nodes: list[CallNode]) -> Iterator[int]:
    for node in nodes:
        last: dict[str, int] = {}
        for value in node.values:
            position = last[value.role] = last.get(value.role, -1) + 1
            yield position


def _nan_fields(recorded: Statistics) -> str | None:
    high, low, mean, norm = recorded
    if high == high and low == low and mean == mean and norm == norm:
        return None
    return " ".join(name for name, x in zip(recorded._fields, recorded, strict=True) if x != x)


def _write_elements(writer: Writer, value: CallValue) -> tuple[Any, ...] | None:
    """Store a value's elements, if it has any, and return its `_NUMBERS`."""
    if not isinstance(value, RecordedValue) or value.elements is None:
        return None
    try:
        tensor = value.elements()
    except MissingElementsError as error:
        value.missing = storable(str(error))
        return None
    columns = {"blob_id": write_blob(writer, tensor.data), **statistics(tensor)}
    return tuple(map(columns.get, _NUMBERS))


def _finite_statistics(value: CallValue) -> tuple[Any, ...]:
    """Return the recorded statistics as `_NUMBERS`, if they show that every element is finite."""
    high, low, mean, norm = value.statistics
    if high is None or low is None or mean is None or norm is None:
        return _UNKNOWN
    if not math.isfinite(high + low + mean + norm) or value.dtype.startswith("complex"):
        return _UNKNOWN
    return high, low, mean, norm, 0, 0, None
