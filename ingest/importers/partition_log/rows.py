"""Storing partitioners' logs. The link step matches them to operators by name."""

from __future__ import annotations

from collections.abc import Collection

import sqlalchemy as sa

from etdb.ingest.identity import Model, artifact_for, describe_artifact
from etdb.ingest.inputs import Input
from etdb.ingest.link.derived.reasons import derive_reasons
from etdb.ingest.records.partition_log import PartitionLog
from etdb.ingest.rows.remove import drop_artifact
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.writer import Writer


def store_log(writer: Writer, model: Model, item: Input, log: PartitionLog) -> None:
    artifact_id = artifact_for(writer, model, item)
    is_known = sa.exists().where(s.rejection.c.artifact_id == artifact_id)
    if writer.connection.scalar(sa.select(is_known)):
        return
    for position, rejection in enumerate(log.rejections):
        writer.add_keyed(
            s.rejection,
            artifact_id=artifact_id,
            position=position,
            table_position=rejection.table,
            node_name=rejection.node,
            reason=rejection.reason,
        )
    derive_reasons(writer, model.id)


def drop_old_logs(writer: Writer, model: Model, loading: Collection[str]) -> None:
    """A new build uses the old one's node names for other nodes."""
    logs = _logs_of(model).where(s.artifact.c.sha256.not_in(loading))
    for artifact_id in writer.connection.scalars(logs).all():
        drop_artifact(writer, artifact_id, "it belongs to the old build")


def warn_of_stray_logs(writer: Writer, model: Model) -> None:
    connection = writer.connection
    logs = connection.scalars(_logs_of(model).where(s.artifact.c.id.in_(_rejecting()))).all()
    if not logs:
        return
    nodes = (
        sa.select(s.operator.c.name)
        .select_from(s.operator.join(s.stage).join(s.method))
        .where(s.method.c.model_id == model.id)
    )
    if connection.scalar(nodes.limit(1)) is None:
        warn(
            f"model {model.name!r} has no graph for the partitioner's reasons to refer to; "
            "load its ETRecord and the log with the same --model"
        )
        return
    fitting = set(connection.scalars(_rejecting().where(s.rejection.c.node_name.in_(nodes))))
    for artifact_id in sorted(set(logs) - fitting):
        warn(
            f"{describe_artifact(connection, artifact_id)} names no node of model {model.name!r}, "
            "so none of its reasons is shown"
        )


def _logs_of(model: Model) -> sa.Select[int]:
    return sa.select(s.artifact.c.id).where(
        s.artifact.c.model_id == model.id, s.artifact.c.kind == "partition_log"
    )


def _rejecting() -> sa.Select[int]:
    return sa.select(s.rejection.c.artifact_id).distinct()
