"""Divide a run of an LLM into generations, and each of those into prefill and decode.

Every load imports this module. The rest of the package is imported only for an LLM.
"""

import sqlalchemy as sa

from etdb.ingest.link.runs.summary import write_summary
from etdb.ingest.link.work import link_run_work
from etdb.ingest.records.kernels import CACHE_UPDATES
from etdb.ingest.records.phases import RUNNER_LOG
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.samples import Samples
from etdb.store.writer import Writer
from etdb.timing.phases import DECODE, PREFILL

#: The methods of exports that have one for each phase.
METHOD_PHASES = {
    "prefill": PREFILL,
    "prefill_forward": PREFILL,
    "decode": DECODE,
    "kv_forward": DECODE,
}
_LLM_METHODS = ("prefill", "prefill_forward", "kv_forward", "use_kv_cache")
#: Without a record, nothing names the cache of a model from transformers. Its method keeps state,
#: and takes a batch of token ids and then a vector of positions.
_TAKES_TOKENS_AND_POSITIONS = """EXISTS (
    SELECT 1 FROM method
    JOIN signature ids ON ids.method_id = method.id AND ids.kind = 'input' AND ids.position = 0
    JOIN signature pos ON pos.method_id = method.id AND pos.kind = 'input' AND pos.position = 1
    JOIN arena ON arena.method_id = method.id
    JOIN planned_tensor ON planned_tensor.arena_id = arena.id AND planned_tensor.kind = 'state'
    WHERE method.model_id = :model AND ids.dtype = 'int64' AND pos.dtype = 'int64'
        AND ids.shape LIKE '%,%' AND pos.shape NOT LIKE '%,%'
)"""


def link_phases(writer: Writer, run_id: int, samples: dict[int, Samples] | None = None) -> None:
    """Write a run's generations and its iterations' phases. Its methods must have their names."""
    run = writer.connection.execute(sa.select(s.run).where(s.run.c.id == run_id)).one()
    is_llm = _is_llm(writer.connection, run)
    if is_llm or _was_divided(writer.connection, run):
        from etdb.ingest.link.runs.phases.rows import write_phases

        write_phases(writer, run, samples, is_llm)


def relink_phases(writer: Writer, run: Row, samples: dict[int, Samples] | None = None) -> None:
    """Divide a linked dump again, after a change to what is stated about its phases."""
    link_phases(writer, run.id, samples)
    write_summary(writer, run, samples)
    link_run_work(writer, run.id)


def calls_cache_kernel() -> sa.ColumnElement[bool]:
    """Return a condition on `event`: it times a kernel that updates a KV cache."""
    return sa.or_(*(s.event.c.name.contains(name, autoescape=True) for name in CACHE_UPDATES))


def _is_llm(connection: sa.Connection, run: Row) -> bool:
    """Return whether the model has a KV cache, or the methods, kernels or inputs of an LLM."""
    in_model = s.method.c.model_id == run.model_id
    signs = (
        sa.text(_TAKES_TOKENS_AND_POSITIONS).bindparams(model=run.model_id),
        sa.exists().where(in_model, s.attention_cache.c.method_id == s.method.c.id),
        sa.exists().where(in_model, s.method.c.name.in_(_LLM_METHODS)),
        sa.exists().where(s.pattern.c.run_id == run.id, s.pattern.c.method_name.in_(_LLM_METHODS)),
        sa.exists().where(s.event.c.run_id == run.id, calls_cache_kernel()),
    )
    return bool(connection.scalar(sa.select(sa.or_(*signs))))


def _was_divided(connection: sa.Connection, run: Row) -> bool:
    """Return whether anything states the run's phases, or an earlier link wrote any."""
    signs = (
        sa.exists().where(s.artifact.c.run_id == run.id, s.artifact.c.kind == RUNNER_LOG),
        sa.exists().where(s.iteration.c.run_id == run.id, s.iteration.c.phase_basis.is_not(None)),
    )
    return bool(run.prompt_tokens or run.phase_note or connection.scalar(sa.select(sa.or_(*signs))))
