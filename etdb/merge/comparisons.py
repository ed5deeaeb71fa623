"""Merging saved comparisons. They come last, as their two runs may be of different models."""

from __future__ import annotations

from collections.abc import Sequence

import sqlalchemy as sa

from etdb.merge.copying import Copy
from etdb.merge.counterparts import Counterparts
from etdb.merge.outcomes import ADDED, THERE, Outcome
from etdb.merge.references import targets
from etdb.merge.sides import Ids, Sides
from etdb.store import schema as s
from etdb.store.rows import Row


def merge_comparisons(models: Sequence[Sides]) -> list[Outcome]:
    """`models` are all those of one database."""
    ids: Ids = {}
    for sides in models:
        for table, own in sides.ids().items():
            ids.setdefault(table, {}).update(own)
    query = sa.select(s.comparison).join(s.run, s.run.c.id == s.comparison.c.run_id)
    query = query.order_by(s.comparison.c.id)
    return [
        _merge(sides, row, Counterparts(sides.source, sides.writer, ids))
        for sides in models
        for row in sides.source.execute(query.where(s.run.c.model_id == sides.theirs.id)).all()
    ]


def _merge(sides: Sides, theirs: Row, lookup: Counterparts) -> Outcome:
    """It is the same comparison if it has the same runs and options, whenever it was saved."""
    identity = {k: v for k, v in theirs._asdict().items() if k not in ("id", "saved_at")}
    for name, table in targets(s.comparison).items():
        identity[name] = identity[name] and lookup(table, identity[name])
    same = (s.comparison.c[name] == value for name, value in identity.items())
    is_there = sides.writer.connection.scalar(sa.select(sa.exists().where(*same)))
    if not is_there:
        Copy(sides.source, sides.writer, lookup).take(
            {s.comparison: s.comparison.c.id == theirs.id}
        )
    reference = identity["reference_run_id"]
    against = _full_name(sides, reference) if reference else "the graph"
    name = f"{_full_name(sides, identity['run_id'])} against {against}"
    return Outcome(sides.ours.name, "comparison", name, THERE if is_there else ADDED)


def _full_name(sides: Sides, run_id: int) -> str:
    query = sa.select(s.model.c.name, s.run.c.name).join(s.run).where(s.run.c.id == run_id)
    return "@".join(sides.writer.connection.execute(query).one())
