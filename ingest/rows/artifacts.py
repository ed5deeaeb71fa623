"""Add, describe and drop the `artifact` rows, which record each file that a model holds."""

from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from etdb.ingest.decoding.span import Span
from etdb.notes import warn
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.snapshots import has_snapshots
from etdb.store.writer import Writer
from etdb.text.paths import without_passwords


class Model(NamedTuple):
    id: int
    name: str


def storable(text: str) -> str:
    """Return the text with what a database rejects replaced. A path need not be valid Unicode."""
    return text.encode("utf-8", "replace").decode("utf-8").replace("\0", "?")


def storable_path(path: Path) -> str:
    """Return a path as it is stored. A folder that is named after a URL loses its password."""
    return without_passwords(storable(str(path)))


def artifacts_of(model_id: int, *kinds: str) -> sa.Select[int]:
    """Select the ids of a model's files of these kinds."""
    a = s.artifact.c
    query = sa.select(a.id).where(a.model_id == model_id, a.kind.in_(kinds))
    return query.order_by(a.kind, a.sha256)


def structure_files(connection: sa.Connection, model_id: int) -> Sequence[Row]:
    """Return the rows of the files that describe a model, as opposed to its runs."""
    a = s.artifact.c
    query = sa.select(s.artifact).where(a.model_id == model_id, a.run_id.is_(None))
    return connection.execute(query.order_by(a.id)).all()


def find_artifact(connection: sa.Connection, model_id: int, sha256: str) -> int | None:
    a = s.artifact.c
    query = sa.select(a.id).where(a.model_id == model_id, a.sha256 == sha256)
    artifact_id: int | None = connection.scalar(query)
    return artifact_id


def add_artifact(
    writer: Writer,
    model_id: int,
    kind: str,
    span: Span,
    path: Path | None = None,
    run_id: int | None = None,
) -> int:
    """Return the id of a file's row, adding it if it is new. `path` defaults to the span's."""
    path = path or span.path
    return find_artifact(writer.connection, model_id, span.sha256) or writer.add(
        s.artifact,
        model_id=model_id,
        run_id=run_id,
        kind=kind,
        path=None if path is None else storable_path(path),
        sha256=span.sha256,
        size_bytes=span.size,
        loaded_at=datetime.now(timezone.utc).isoformat(timespec="microseconds"),
    )


def describe_artifact(connection: sa.Connection, artifact_id: int) -> str:
    row = connection.execute(sa.select(s.artifact).where(s.artifact.c.id == artifact_id)).one()
    if row.kind.startswith("live"):
        return "a live ETRecord" if row.kind == "live_etrecord" else "a live object"
    return f"the {row.kind} {Path(row.path).name if row.path else 'from memory'}"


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
    """Select the files that offered the same parts as this one, and so stored no rows."""
    own, other = s.artifact_part.alias(), s.artifact_part.alias()
    same_slot = [
        own.c[key].is_not_distinct_from(other.c[key]) for key in ("kind", "method_id", "name")
    ]
    return (
        sa.select(other.c.artifact_id)
        .distinct()
        .join(s.artifact, s.artifact.c.id == other.c.artifact_id)
        .join(own, sa.and_(*same_slot))
        .where(own.c.artifact_id == artifact_id, own.c.is_stored)
        .where(s.artifact.c.model_id == model_id, other.c.artifact_id != artifact_id)
    )
