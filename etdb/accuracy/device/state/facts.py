"""Read which buffers a method keeps between calls, and what a run says about each call's start."""

from typing import NamedTuple

import sqlalchemy as sa

from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.ingest.link.runs.logged import STATED
from etdb.ingest.link.runs.recognition import CONSTANT
from etdb.store import schema as s
from etdb.store.rows import Row

#: How a call's buffers start: as loading the method left them, as its previous call did, or in a
#: way that the dump does not show.
LOADED, CARRIED, UNSEEN = "loaded", "carried", "unseen"


class MethodState(NamedTuple):
    #: The buffers that it reads and that some call changes.
    names: list[str]
    kv_cache: set[str]
    #: Whether all methods use one copy of each buffer. None if the program is not loaded.
    is_shared: bool | None


class CallFacts(NamedTuple):
    start: str
    #: Such as "decode at position 9". Empty if it has no phase.
    phase: str
    #: It only returns a constant, as the methods that hold an LLM's metadata do.
    is_constant: bool
    #: Why its method is not known, if it is not.
    method_note: str | None


def read_method_state(
    connection: sa.Connection, method_id: int | None, graph: StoredGraph | None
) -> MethodState:
    if graph is None:
        return MethodState([], set(), False)
    method = connection.execute(sa.select(s.method).where(s.method.c.id == method_id)).one()
    arenas = sa.select(s.arena.c.is_shared).where(s.arena.c.method_id == method_id)
    is_shared = any(connection.scalars(arenas)) if method.program_id else None
    writers = s.method.c.model_id == method.model_id
    mutated = (
        sa.select(s.value.c.qualified_name)
        .select_from(s.value.join(s.stage, s.stage.c.id == s.value.c.stage_id).join(s.method))
        .where(s.stage.c.is_linked, s.value.c.output_role == "buffer_mutation")
        .where(s.method.c.id == method_id if is_shared is False else writers)
    )
    changed = set(connection.scalars(mutated))
    names = [v.qualified_name for v in graph.top_level("buffer") if v.qualified_name in changed]
    tensor = s.program_tensor.c
    cached = sa.select(tensor.graph_name).where(
        tensor.method_id == method_id, tensor.kv_cache_part.is_not(None)
    )
    return MethodState(names, changed.intersection(connection.scalars(cached)), is_shared)


def read_call_facts(connection: sa.Connection, run: Row) -> dict[int, CallFacts]:
    """Return the facts of each execution, by its iteration's id.

    A dump does not say which method a load was of. So a first call counts as freshly loaded if
    there is a load to spare before it, and a load just before a later call may have reset it.
    """
    pattern = s.pattern.c["kind", "method_id", "method_name", "note"]
    has_code = sa.exists().where(s.instruction.c.method_id == s.method.c.id)
    query = (
        sa.select(s.iteration, *pattern, s.iteration_case.c.basis)
        .add_columns((s.method.c.program_id.is_not(None) & ~has_code).label("is_empty"))
        .join(s.pattern, s.pattern.c.id == s.iteration.c.pattern_id)
        .outerjoin(s.method, s.method.c.id == s.pattern.c.method_id)
        .outerjoin(s.iteration_case, s.iteration_case.c.iteration_id == s.iteration.c.id)
        .where(s.iteration.c.run_id == run.id)
        .order_by(s.iteration.c.id)
    )
    facts, called = {}, set()
    spare_loads, follows_load = 0, False
    for row in connection.execute(query):
        if row.kind != "execute":
            spare_loads, follows_load = spare_loads + 1, True
            continue
        if row.method_id in called and row.method_id is not None:
            start = UNSEEN if follows_load else CARRIED
        else:
            start = LOADED if spare_loads or row.basis == STATED else UNSEEN
            spare_loads = max(spare_loads - 1, 0)
        called.add(row.method_id)
        follows_load = False
        # One that ran a test case has outputs to be compared with.
        is_constant = (row.is_empty and not row.basis) or row.method_name.startswith(f"({CONSTANT}")
        facts[row.id] = CallFacts(start, _phase(row), is_constant, row.note)
    return facts


def _phase(iteration: Row) -> str:
    if not iteration.phase or iteration.phase_basis == "inferred":
        return ""
    position = iteration.token_position
    return str(iteration.phase) + ("" if position is None else f" at position {position:,}")
