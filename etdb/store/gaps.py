"""What an upgrade could not work out from the stored rows, and which file to load again for it.

The upgrade notes a gap in `artifact.upgrade_gap`, the answers that it affects name the file, and
loading that file into its model closes it. A saved comparison's gap is its null `headline`.
"""

import shlex
from collections.abc import Collection

import sqlalchemy as sa

from etdb.notes import note, warn
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.rows import Row, grouped
from etdb.store.writer import Writer

STEPS, PROGRAM, REASONS, COUNTERS = "steps", "program", "reasons", "counters"
LOGGING = "logging"
_WHY = {
    STEPS: "an earlier etdb misread its Method::step events, so its times and values are wrong",
    PROGRAM: "the upgrade could not read it, so what it needs and its delegates hold is not known",
    REASONS: "an earlier etdb skipped any wrapped lines, and any reasons of Vulkan, Core ML or QNN",
    COUNTERS: "an earlier etdb skipped any counters, failures and LLM runner's statistics in it",
    LOGGING: "its size suggests that it logged values, which slows a run, and an earlier etdb "
    "did not note that",
}
#: These are certain to change an answer. A file with one of the others may have had no more in it.
_CERTAIN = (STEPS, PROGRAM)
_MAX_COMPARISONS = 5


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


def tell_of_comparisons(connection: sa.Connection, run_id: int | None = None) -> None:
    """Give the command that saves each older comparison again, or only those of one run."""
    c = s.comparison.c
    query = sa.select(s.comparison).where(c.headline.is_(None)).order_by(c.id)
    rows = connection.execute(query if run_id is None else query.filter_by(run_id=run_id)).all()
    for row in rows[:_MAX_COMPARISONS]:
        mapping = ", where FILE holds its mapping_yaml" if row.mapping_yaml else ""
        note(
            f"an earlier etdb saved comparison {row.id} without its headline and blame; "
            f"save it again with `{_saving_command(connection, row)}`{mapping}"
        )
    if more := len(rows[_MAX_COMPARISONS:]):
        note(f"the same holds for {more:,} more in the table comparison, whose headline is null")


def _saving_command(connection: sa.Connection, comparison: Row) -> str:
    """Return the command whose comparison replaces this one, as it has its runs and options."""
    name = sa.select(s.model.c.name + "@" + s.run.c.name).select_from(s.run.join(s.model))
    words = ["etdb", "accuracy", "DB"]
    for run_id in filter(None, (comparison.run_id, comparison.reference_run_id)):
        words += connection.scalars(name.where(s.run.c.id == run_id))
    options = {
        "--match": None if comparison.match_rule == "auto" else comparison.match_rule,
        "--mapping": "FILE" if comparison.mapping_yaml else None,
        "--rtol": comparison.rtol,
        "--atol": comparison.atol,
    }
    for flag, value in options.items():
        words += [] if value is None else [flag, str(value)]
    return shlex.join([*words, "--save"])


def close(writer: Writer, artifact_id: int) -> str | None:
    """Return a file's gap, if it has one, and clear it. The caller must then fill it."""
    a = s.artifact.c
    gap: str | None = writer.connection.scalar(sa.select(a.upgrade_gap).where(a.id == artifact_id))
    if gap is not None:
        writer.update(s.artifact, artifact_id, upgrade_gap=None)
    return gap
