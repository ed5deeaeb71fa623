"""Rows for an msprobe dump or a capture: an iteration and a stage for each snapshot."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from etdb.ingest.formats.records.recording import (
    MissingElementsError,
    RecordedNode,
    RecordedValue,
    Recording,
)
from etdb.ingest.formats.span import Span
from etdb.ingest.request import storable
from etdb.ingest.sources import source_ids
from etdb.ingest.tensors import statistics, write_blob
from etdb.notes import counted, warn
from etdb.snapshots import Node, Snapshot, Statistics, Value
from etdb.store import schema as s
from etdb.store.literals import shape_text
from etdb.store.writer import Writer

_shape_text = lru_cache(maxsize=1024)(shape_text)


def write_recording(
    writer: Writer, run_id: int, artifact_id: int, recording: Recording, file: str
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
        for node in (*snapshot.nodes, snapshot.root):
            _write_values(writer, artifact_id, node)
            missing += (value.missing for value in node.values if value.missing)
            node.parent = None  # Frees the tree now: the cycle collector is paused in a load.
        writer.flush()
    if missing:
        warn(
            f"{file}: the elements of {counted(len(missing), 'tensor')} are missing, and will not "
            f"be compared. The first: {missing[0]}"
        )


def follow_moved_recording(writer: Writer, run_id: int, recording: Recording, span: Span) -> None:
    """When a dump is loaded again from a new place, point its large tensors at that place."""
    of_run = s.artifact.c.run_id == run_id
    outside = sa.select(s.tensor.c.name).join(s.artifact).join(s.blob)
    names = set(writer.connection.scalars(outside.where(of_run, s.blob.c.path.is_not(None))))
    if not names or span.path is None:
        return
    for read in recording.snapshots:
        for node in read().nodes:
            for value in node.values:
                if value.name in names:
                    _elements(writer, value)
    path = storable(str(span.path))
    writer.connection.execute(s.artifact.update().where(of_run).values(path=path))


def _write_nodes(writer: Writer, stage_id: int, snapshot: Snapshot) -> None:
    root = snapshot.root
    traces: dict[Node, str | None] = {
        n: n.stack_trace for n in snapshot.nodes if isinstance(n, RecordedNode)
    }
    sources = source_ids(writer, traces.values())
    positions = {node: position for position, node in enumerate((*snapshot.nodes, root))}
    pending = [root]
    while pending:
        node = pending.pop()
        pending += reversed(node.children)
        parent_id = node.parent.graph_id if node.parent else None
        row = {
            "stage_id": stage_id,
            "name": node.name,
            "module": node.module,
            "position": positions[node],
            "is_backward": node.is_backward,
            "source_id": sources.get(traces.get(node)),
        }
        if node.kind == "operator":
            row |= {"op": node.op, "op_type": node.op, "branch": "", "getitem_count": 0}
            node.operator_id = writer.add(
                s.operator, graph_id=parent_id, scope_id=root.graph_id, **row
            )
        else:
            node.graph_id = writer.add(
                s.graph, parent_id=parent_id, kind=node.kind, class_name=node.op, **row
            )


def _write_values(writer: Writer, artifact_id: int, node: Node) -> None:
    positions: dict[str, int] = {}
    for value in node.values:
        positions[value.role] = positions.get(value.role, -1) + 1
        recorded = value.statistics
        numbers = _elements(writer, value) or _finite_statistics(value)
        writer.add(
            s.tensor,
            artifact_id=artifact_id,
            graph_id=node.graph_id,
            operator_id=node.operator_id,
            name=value.name,
            kind=value.role,
            position=positions[value.role],
            dtype=value.dtype,
            shape=_shape_text(value.shape),
            literal=value.literal,
            recorded_max=recorded.max,
            recorded_min=recorded.min,
            recorded_mean=recorded.mean,
            recorded_norm=recorded.norm,
            recorded_nans=_nans(recorded),
            requires_grad=value.requires_grad,
            checksum=value.checksum,
            missing_reason=value.missing,
            **numbers,
        )


def _nans(recorded: Statistics) -> str | None:
    names = [name for name, x in zip(recorded._fields, recorded, strict=True) if x != x]
    return " ".join(names) or None


def _elements(writer: Writer, value: Value) -> dict[str, Any]:
    """Store them, one tensor at a time, and give the columns that follow from them."""
    if not isinstance(value, RecordedValue) or value.elements is None:
        return {}
    try:
        tensor = value.elements()
    except MissingElementsError as error:
        value.missing = storable(str(error))
        return {}
    return {"blob_id": write_blob(writer, tensor.data), **statistics(tensor)}


def _finite_statistics(value: Value) -> dict[str, Any]:
    """Statistics of all the elements are those of the finite ones only if all four are finite."""
    most, least, mean, norm = value.statistics
    if most is None or least is None or mean is None or norm is None:
        return {}
    if not math.isfinite(most + least + mean + norm) or value.dtype.startswith("complex"):
        return {}
    return {
        "max_value": most,
        "min_value": least,
        "mean_value": mean,
        "l2_norm": norm,
        "nan_count": 0,
        "infinity_count": 0,
    }
