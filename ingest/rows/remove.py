"""Taking out a run or a file that is being replaced."""

from __future__ import annotations

import sqlalchemy as sa

from etdb.ingest.identity import describe_artifact
from etdb.notes import warn
from etdb.store import names
from etdb.store import schema as s
from etdb.store.snapshots import has_snapshots
from etdb.store.writer import Writer


def drop_run(writer: Writer, run_id: int, why: str) -> None:
    name = writer.connection.scalar(sa.select(s.run.c.name).where(s.run.c.id == run_id))
    warn(f"dropped the run {name}: {why}")
    writer.delete(s.run, s.run.c.id == run_id)


def drop_artifact(writer: Writer, artifact_id: int, why: str) -> None:
    """Drop a file's rows, and whatever depended on them."""
    connection = writer.connection
    model_id = connection.scalar(
        sa.select(s.artifact.c.model_id).where(s.artifact.c.id == artifact_id)
    )
    if model_id is None:
        return
    warn(f"dropped {describe_artifact(connection, artifact_id)}: {why}")
    dependants = list(connection.scalars(_agreeing_with(artifact_id, model_id)))
    if connection.scalar(sa.select(s.program.c.id).where(s.program.c.artifact_id == artifact_id)):
        weights = sa.select(s.artifact.c.id).join(s.data_file)
        dependants += connection.scalars(weights.where(s.artifact.c.model_id == model_id))
        for run in names.runs_of(connection, model_id):
            if not has_snapshots(connection, run):
                drop_run(writer, run.id, "it was recorded with the old program")
    writer.delete(s.artifact, s.artifact.c.id == artifact_id)
    for dependant in dependants:
        drop_artifact(writer, dependant, "it belongs to the old build")


def _agreeing_with(artifact_id: int, model_id: int) -> sa.Select[int]:
    """The files that only vouched for a place which this one's rows filled."""
    own, other = s.artifact_part.alias(), s.artifact_part.alias()
    same_place = [
        own.c[key].is_not_distinct_from(other.c[key]) for key in ("kind", "method_id", "name")
    ]
    return (
        sa.select(other.c.artifact_id)
        .distinct()
        .join(s.artifact, s.artifact.c.id == other.c.artifact_id)
        .join(own, sa.and_(*same_place))
        .where(own.c.artifact_id == artifact_id, own.c.is_stored)
        .where(s.artifact.c.model_id == model_id, other.c.artifact_id != artifact_id)
    )
