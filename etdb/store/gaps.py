"""What an upgrade could not work out from the stored rows, and which file to load again for it.

The upgrade notes a gap in `artifact.upgrade_gap`, the answers that it affects name the file, and
loading that file into its model closes it.
"""

from collections.abc import Collection

import sqlalchemy as sa

from etdb.notes import note, warn
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.rows import grouped
from etdb.store.writer import Writer

STEPS, PROGRAM, REASONS, COUNTERS = "steps", "program", "reasons", "counters"
_WHY = {
    STEPS: "an earlier etdb misread its Method::step events, so its times and values are wrong",
    PROGRAM: "the upgrade could not read it, so what it needs and its delegates hold is not known",
    REASONS: "an earlier etdb skipped any wrapped lines, and any reasons of Vulkan, Core ML or QNN",
    COUNTERS: "an earlier etdb skipped any counters and failures in it",
}
#: These are certain to change an answer. A file with one of the others may have had no more in it.
_CERTAIN = (STEPS, PROGRAM)


def advice(
    connection: sa.Connection, gap: str, model_id: int | None = None, run_id: int | None = None
) -> list[str]:
    """Return a sentence for each model that has this gap, or only for one model or run."""
    a = s.artifact.c
    query = sa.select(s.model.c.name, a.path, a.kind).join(s.artifact).where(a.upgrade_gap == gap)
    for column, wanted in ((a.model_id, model_id), (a.run_id, run_id)):
        query = query if wanted is None else query.where(column == wanted)
    rows = connection.execute(query.order_by(a.id))
    files = grouped((model, path or f"the {kind} from memory") for model, path, kind in rows)
    return [
        f"load {listed(list(dict.fromkeys(paths)))} again into model {model!r}: {_WHY[gap]}"
        for model, paths in files.items()
    ]


def models_with(connection: sa.Connection, gap: str) -> set[int]:
    """Return the ids of the models that have this gap."""
    return set(connection.scalars(sa.select(s.artifact.c.model_id).filter_by(upgrade_gap=gap)))


def tell(connection: sa.Connection, model_id: int | None, gaps: Collection[str] = _WHY) -> None:
    """Say which files to load again, for one model or for all of them."""
    for gap in gaps:
        for sentence in advice(connection, gap, model_id):
            (warn if gap in _CERTAIN else note)(sentence)


def close(writer: Writer, artifact_id: int) -> str | None:
    """Return a file's gap, if it has one, and clear it. The caller must then fill it."""
    a = s.artifact.c
    gap: str | None = writer.connection.scalar(sa.select(a.upgrade_gap).where(a.id == artifact_id))
    if gap is not None:
        writer.update(s.artifact, artifact_id, upgrade_gap=None)
    return gap
