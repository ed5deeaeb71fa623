"""A recurrent layer or a Python loop whose unrolled steps dominate the file or the time."""

import math
from collections.abc import Iterator

import sqlalchemy as sa

from etdb.findings.finding import Finding, details
from etdb.findings.mistakes.cost import InstructionCost, time_cost
from etdb.findings.mistakes.facts import ExportedMethod, inside, located
from etdb.findings.mistakes.loops import UnrolledLoop, unrolled_loops
from etdb.queries.catalog.builds import read_build
from etdb.store import schema as s
from etdb.store.labels import common_module
from etdb.text.numbers import counted, whole_percent

_LEAST_OPERATIONS = 64
_LEAST_BYTES, _LEAST_FILE_PCT = 8 << 10, 25
_LEAST_TIME_PCT = 50
#: Calls that are longer than this on average do real work, which a loop would have to do too.
_SHORT_CALL_MS = 0.01
#: It does not offer `torch.vmap`, since the ETRecord of a model that calls it cannot be saved.
_FEWER_CALLS = (
    "Do what does not need the step before in one call on the whole tensor, and pass a "
    "`partitioner` that takes the rest. `scan` would shrink the file, but not the time."
)


def unrolled_loop(method: ExportedMethod) -> Iterator[Finding]:
    """Report a method's loops together, since a model often has several of one make."""
    loops = list(unrolled_loops(method)) if method.has_program else []
    count = sum(loop.size for loop in loops)
    if count < _LEAST_OPERATIONS:
        return
    in_file = _in_file(method, count / loops[0].total)
    if (cost := in_file or _in_time(method, loops)) is None:
        return
    loop = max(loops, key=lambda each: each.size)
    module = common_module(op.module for op in loop.operators) if loop.operators else ""
    first = next((op for op in loop.operators if op.module == module and op.file), None)
    subject = f"The {loop.rnn}" if loop.rnn else "A loop"
    steps = f" over {loop.steps:,} steps" if loop.steps else ""
    others = f" With {counted(len(loops) - 1, 'more loop')}, that" if len(loops) > 1 else " That"
    yield Finding(
        "unrolled_loop",
        f"{subject}{inside(loop.operators)} was unrolled{steps}.{others} makes {count:,} "
        f"of the {loop.total:,} operations of {method.name}, and {cost.words}.",
        method.name,
        **located(first or next(iter(loop.operators), None), module),
        amount=count,
        unit="operations",
        details=cost.details,
        phase=cost.phase,
        fix=_fix(loop) if in_file else _FEWER_CALLS,
        share_pct=cost.share_pct,
    )


def _in_file(method: ExportedMethod, fraction: float) -> InstructionCost | None:
    """Estimate the loops' bytes, as their fraction of what describes the method's operations."""
    overview, r = method.overview, s.byte_range.c
    query = sa.select(sa.func.sum(r.size_bytes)).join(s.program)
    query = query.where(s.program.c.model_id == overview.model_id)
    tables = method.connection.scalar(query.where(r.kind == "tables")) or 0
    blobs = sa.select(s.byte_use.c.byte_range_id).where(s.byte_use.c.method_id == method.id)
    graphs = method.connection.scalar(query.where(r.part == "graph", r.id.in_(blobs))) or 0
    # The files do not say which method a table belongs to.
    counts = sa.select(sa.func.count()).join_from(s.instruction, s.program)
    everywhere = method.connection.scalar(counts.where(s.program.c.model_id == overview.model_id))
    size = fraction * (
        int(tables) * len(method.instructions) / max(everywhere or 0, 1) + int(graphs)
    )
    share = 100 * size / (read_build(method.connection, overview.model_id).loaded_bytes or math.inf)
    if size < _LEAST_BYTES or share < _LEAST_FILE_PCT:
        return None
    words = f"describing them takes about {round(size):,} bytes, {whole_percent(share)} of the file"
    return InstructionCost(words, share, details("size", overview.model, "--by", "section"))


def _in_time(method: ExportedMethod, loops: list[UnrolledLoop]) -> InstructionCost | None:
    instructions = [each for loop in loops for each in loop.instructions]
    timed = method.time_share(instructions) if len(instructions) >= _LEAST_OPERATIONS else None
    if timed is None or timed.share_pct < _LEAST_TIME_PCT:
        return None
    each_ms = (timed.whole["p50_ms"] or math.inf) * timed.share_pct / 100 / len(instructions)
    if each_ms > _SHORT_CALL_MS:
        return None
    cost = time_cost(method, timed)
    return cost._replace(words=f"they {cost.words}, in {len(instructions):,} short calls")


def _fix(loop: UnrolledLoop) -> str:
    if loop.rnn:
        return (
            "Export one step: pass `torch.export.export` a sequence of length 1, with the hidden "
            "state as an input and an output, and loop in the application. A bidirectional layer "
            "needs a step and a loop for each direction."
        )
    return (
        "If a step needs the one before, write the loop with `torch._higher_order_ops.scan`, or "
        "export one step and loop in the application. Otherwise, do all the steps in one call on "
        "the whole tensor."
    )
