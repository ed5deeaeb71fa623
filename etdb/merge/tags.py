"""Merging the tags of a model or a run that both databases hold."""

from __future__ import annotations

import sqlalchemy as sa

from etdb.ingest.rows.tags import set_tags
from etdb.merge.sides import Sides
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.rows import Row


def merge_tags(sides: Sides, their_run: int | None, our_run: int | None, whose: str) -> bool:
    """Add the tags that we lack, and say whether there were any. With no run, the model's."""
    theirs = _tags(sides.source, sides.theirs.id, their_run)
    ours = _tags(sides.writer.connection, sides.ours.id, our_run)
    for name, value in theirs.items():
        if ours.get(name, value) != value:
            warn(f"{whose} keeps the tag {name}={ours[name]}; in {sides.source_name} it is {value}")
    new = {name: value for name, value in theirs.items() if name not in ours}
    if new and our_run is None and not sides.is_new:
        said = f"{whose}, and so each of its runs, gains {_spelt(new)} from {sides.source_name}"
        sides.remarks.add("models gained tags", said)
    set_tags(sides.writer, sides.ours.id, [] if our_run is None else [our_run], new)
    return bool(new)


def settle_inherited_tags(sides: Sides, run: Row) -> None:
    """Where the two models' tags differ, a new run keeps what it had, as tags of its own."""
    connection = sides.writer.connection
    ours, own = (_tags(connection, sides.ours.id, run_id) for run_id in (None, run.id))
    theirs = _tags(sides.source, sides.theirs.id, None)
    kept = {k: value for k, value in theirs.items() if k not in own and ours.get(k, value) != value}
    set_tags(sides.writer, sides.ours.id, [run.id], kept)
    if gained := {k: value for k, value in ours.items() if k not in own and k not in theirs}:
        whose = f"{sides.ours.name}@{run.name} of {sides.source_name}"
        sides.remarks.add("runs gained tags", f"{whose} gains {_spelt(gained)} from its model")


def _spelt(tags: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in tags.items())


def _tags(connection: sa.Connection, model_id: int, run_id: int | None) -> dict[str, str]:
    query = sa.select(s.tag).where(s.tag.c.model_id == model_id, s.tag.c.run_id == run_id)
    return {row.name: row.tag_value for row in connection.execute(query.order_by(s.tag.c.id))}
