"""Merge the results of `etdb quantization --save`. Of a method's two, the later one stays."""

from collections.abc import Iterator

import sqlalchemy as sa

from etdb.merge.copying import Copy
from etdb.merge.pair import ADDED, PRESENT, UPDATED, ModelPair, Outcome
from etdb.merge.references import Counterparts
from etdb.store import schema as s


def merge_quantization_results(pair: ModelPair) -> Iterator[Outcome]:
    saved = s.quantization_result
    query = sa.select(saved, s.stage.c.method_id, s.method.c.name.label("method"))
    query = query.select_from(saved.join(s.stage).join(s.method)).order_by(saved.c.id)
    lookup = Counterparts(pair.source, pair.writer, pair.ids())
    for theirs in pair.source.execute(query.where(s.method.c.model_id == pair.theirs.id)).all():
        of_method = query.where(s.method.c.id == pair.method_ids[theirs.method_id])
        ours = pair.writer.connection.execute(of_method).first()
        outcome = ADDED if ours is None else UPDATED if ours.saved_at < theirs.saved_at else PRESENT
        if ours and outcome == UPDATED:
            pair.writer.delete(saved, saved.c.id == ours.id)
        if outcome != PRESENT:
            Copy(pair.source, pair.writer, lookup).run({saved: saved.c.id == theirs.id})
        yield Outcome(pair.ours.name, "quantization result", theirs.method, outcome)
