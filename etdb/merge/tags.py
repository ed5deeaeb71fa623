"""Merge the tags of a model or a run that both databases hold."""

import sqlalchemy as sa

from etdb.merge.pair import ModelPair
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.tags import set_tags


def merge_tags(pair: ModelPair, their_run: int | None, our_run: int | None, owner: str) -> bool:
    """Add the tags that our run, or else model, lacks. Return whether there were any."""
    theirs = _tags(pair.source, pair.theirs.id, their_run)
    ours = _tags(pair.writer.connection, pair.ours.id, our_run)
    for name, value in theirs.items():
        if ours.get(name, value) != value:
            warn(f"{owner} keeps the tag {name}={ours[name]}; in {pair.source_name} it is {value}")
    new = {name: value for name, value in theirs.items() if name not in ours}
    if new and our_run is None and not pair.is_new:
        message = f"{owner}, and so each of its runs, gains {_format(new)} from {pair.source_name}"
        pair.notes.add("models gained tags", message)
    set_tags(pair.writer, pair.ours.id, [] if our_run is None else [our_run], new)
    return bool(new)


def keep_inherited_tags(pair: ModelPair, run: Row) -> None:
    """Where the two models' tags differ, give a new run its old model's as its own."""
    connection = pair.writer.connection
    ours, own = (_tags(connection, pair.ours.id, run_id) for run_id in (None, run.id))
    theirs = _tags(pair.source, pair.theirs.id, None)
    kept = {k: value for k, value in theirs.items() if k not in own and ours.get(k, value) != value}
    set_tags(pair.writer, pair.ours.id, [run.id], kept)
    if gained := {k: value for k, value in ours.items() if k not in own and k not in theirs}:
        owner = f"{pair.ours.name}@{run.name} of {pair.source_name}"
        pair.notes.add("runs gained tags", f"{owner} gains {_format(gained)} from its model")


def _format(tags: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in tags.items())


def _tags(connection: sa.Connection, model_id: int, run_id: int | None) -> dict[str, str]:
    query = sa.select(s.tag).where(s.tag.c.model_id == model_id, s.tag.c.run_id == run_id)
    return {row.name: row.tag_value for row in connection.execute(query.order_by(s.tag.c.id))}
