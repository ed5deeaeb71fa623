"""Store what a load states about a run's phases, so that linking again gives the same rows."""

from collections.abc import Sequence

import sqlalchemy as sa
from msgspec.structs import asdict

from etdb.ingest.records.phases import FROM_RUN, PhasedCall
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Writer


def state_phases(
    writer: Writer, run_id: int, prompt_tokens: Sequence[int], calls: Sequence[PhasedCall]
) -> bool:
    """Store the prompts' lengths, or a call for each execution. Return whether any was given."""
    if prompt_tokens:
        writer.update(s.run, run_id, prompt_tokens=",".join(map(str, prompt_tokens)))
    if calls:
        i = s.iteration.c
        query = sa.select(i.id).join(s.pattern).where(i.run_id == run_id)
        query = query.where(s.pattern.c.kind == "execute").order_by(i.position)
        rows = zip(writer.connection.scalars(query).all(), calls, strict=True)
        writer.update_many(
            s.iteration, ({"id": id_, "phase_basis": FROM_RUN, **asdict(c)} for id_, c in rows)
        )
    return bool(prompt_tokens or calls)


def stated_prompts(run: Row) -> list[int]:
    return [int(count) for count in run.prompt_tokens.split(",")] if run.prompt_tokens else []


def stated_calls(connection: sa.Connection, run_id: int) -> list[PhasedCall]:
    i = s.iteration.c
    query = sa.select(*(i[name] for name in PhasedCall.__struct_fields__)).order_by(i.position)
    rows = connection.execute(query.where(i.run_id == run_id, i.phase_basis == FROM_RUN))
    return [PhasedCall(*row) for row in rows]
