"""Divide a run of an LLM into generations, and each of those into prefill and decode."""

import sqlalchemy as sa
from msgspec.structs import asdict

from etdb.ingest.records.phases import DECODE, FROM_PROMPT_TOKENS, FROM_RUN, PREFILL, Call
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Writer


def link_phases(writer: Writer, run: Row) -> None:
    """Write the run's generations and its iterations' phases, from what was stated."""
    i = s.iteration.c
    has_work = sa.exists().where(
        s.event.c.pattern_id == i.pattern_id, s.event.c.kind == "instruction"
    )
    query = sa.select(s.iteration).where(i.run_id == run.id, has_work).order_by(i.position)
    rows = writer.connection.execute(query).all()
    if rows and rows[0].phase_basis == FROM_RUN:
        basis = FROM_RUN
        calls = [Call(r.phase, r.token_count, r.token_position, r.is_warmup) for r in rows]
    elif rows and run.prompt_tokens:
        basis, count = FROM_PROMPT_TOKENS, int(run.prompt_tokens.split(",")[0])
        calls = [
            Call(PREFILL, count, 0),
            *(Call(DECODE, 1, count + n) for n in range(len(rows) - 1)),
        ]
    else:
        return
    writer.delete(s.generation, s.generation.c.run_id == run.id)
    generation_id = writer.add(
        s.generation,
        run_id=run.id,
        position=0,
        basis=basis,
        is_warmup=False,
        prompt_tokens=sum(call.token_count or 0 for call in calls if call.phase == PREFILL),
        generated_tokens=sum(call.phase == DECODE for call in calls),
        token_position=0,
    )
    shared = {"generation_id": generation_id, "phase_basis": basis}
    pairs = zip(rows, calls, strict=True)
    writer.update_many(s.iteration, ({"id": row.id, **shared, **asdict(c)} for row, c in pairs))
