"""A model's .tosa files, and the Ethos-U delegates that were compiled from them."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from etdb.ingest.rows.remove import drop_artifact
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Writer

_TORCH_DTYPES = {"FP32": "float32", "FP16": "float16", "BF16": "bfloat16"}

Signature = tuple[object, ...]


def stored_tosa_files(connection: sa.Connection, model_id: int) -> dict[str, int]:
    """Their artifacts' ids, by hash."""
    files = sa.select(s.artifact).where(s.artifact.c.model_id == model_id)
    rows = connection.execute(files.where(s.artifact.c.kind == "tosa"))
    return {row.sha256: row.id for row in rows}


def drop_old_tosa_files(writer: Writer, model_id: int, loading: Collection[str]) -> None:
    for sha256, artifact_id in stored_tosa_files(writer.connection, model_id).items():
        if sha256 not in loading:
            drop_artifact(writer, artifact_id, "it belongs to the old build")


def tie_tosa_files(writer: Writer, model_id: int) -> None:
    """Tie a file to a delegate if each is the only one with those inputs and outputs."""
    connection = writer.connection
    files = stored_tosa_files(connection, model_id).values()
    if not files:
        return
    stages: dict[Signature, list[int]] = defaultdict(list)
    for row in connection.execute(sa.select(s.stage).where(s.stage.c.artifact_id.in_(files))).all():
        stages[_signature(connection, row, _graph_ends(row.id))].append(row.id)
    is_vela_stream = s.delegate.c.scratch_bytes.is_not(None)
    query = (
        sa.select(s.delegate)
        .join(s.program)
        .where(s.program.c.model_id == model_id, is_vela_stream)
    )
    delegates: dict[Signature, list[int]] = defaultdict(list)
    for row in connection.execute(query).all():
        delegates[_signature(connection, row, _call_ends(row.id))].append(row.id)
    for signature, ids in delegates.items():
        is_certain = len(ids) == len(stages[signature]) == 1
        for delegate_id in ids:
            stage_id = stages[signature][0] if is_certain else None
            writer.update(s.delegate, delegate_id, tosa_stage_id=stage_id)


def _graph_ends(stage_id: int) -> sa.Executable:
    v = s.value.c
    return (
        sa.select(v.dtype, v.shape)
        .join(s.graph, s.graph.c.id == v.scope_id)
        .where(v.stage_id == stage_id, s.graph.c.kind == "root", v.kind.in_(["input", "output"]))
        .order_by(v.kind, v.position)
    )


def _call_ends(delegate_id: int) -> sa.Executable:
    return (
        sa.select(s.program_tensor.c.dtype, s.program_tensor.c.shape)
        .select_from(s.instruction.join(s.instruction_tensor).join(s.program_tensor))
        .where(s.instruction.c.delegate_id == delegate_id)
        .order_by(s.instruction_tensor.c.position)
    )


def _signature(connection: sa.Connection, owner: Row, ends: sa.Executable) -> Signature:
    """Sizes are sorted and ones left out, as some releases give TOSA its channels last."""
    return owner.method_id, *(
        (
            _TORCH_DTYPES.get(dtype, dtype or "").lower(),
            tuple(sorted(size for size in json.loads(shape or "[]") if size != 1)),
        )
        for dtype, shape in connection.execute(ends)
    )
