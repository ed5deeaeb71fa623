"""Merging the tags of a model or a run that both databases hold."""

from __future__ import annotations

import sqlalchemy as sa

from etdb.actions.merge.sides import Sides
from etdb.ingest.tags import set_tags
from etdb.notes import warn
from etdb.store import schema as s


def merge_tags(sides: Sides, their_run: int | None, our_run: int | None, whose: str) -> bool:
    """Add the tags that we lack, and say whether there were any. With no run, the model's."""
    theirs = _tags(sides.source, sides.theirs.id, their_run)
    ours = _tags(sides.writer.connection, sides.ours.id, our_run)
    for name, value in theirs.items():
        if ours.get(name, value) != value:
            warn(f"{whose} keeps the tag {name}={ours[name]}; in {sides.source_name} it is {value}")
    new = {name: value for name, value in theirs.items() if name not in ours}
    set_tags(sides.writer, sides.ours.id, [] if our_run is None else [our_run], new)
    return bool(new)


def _tags(connection: sa.Connection, model_id: int, run_id: int | None) -> dict[str, str]:
    query = sa.select(s.tag).where(s.tag.c.model_id == model_id, s.tag.c.run_id == run_id)
    return {row.name: row.tag_value for row in connection.execute(query.order_by(s.tag.c.id))}
