"""A memory plan that gives each tensor bytes of its own."""

from collections.abc import Iterator
from itertools import pairwise

import sqlalchemy as sa

from etdb.findings.finding import Finding, details
from etdb.findings.mistakes.facts import ExportedMethod, peak_bytes
from etdb.store import schema as s
from etdb.text.numbers import whole_percent

_LEAST_BYTES = 64 << 10
_LEAST_PCT = 25


def naive_plan(method: ExportedMethod) -> Iterator[Finding]:
    if _exceeds_an_arena(method):
        return
    tensors = sorted(method.planned, key=lambda t: (t.arena_id, t.offset_bytes))
    if any(
        one.arena_id == other.arena_id and one.offset_bytes + one.size_bytes > other.offset_bytes
        for one, other in pairwise(tensors)
    ):
        return
    # The default planner keeps an input's and an output's bytes apart too.
    temporary = [(t, t.size_bytes) for t in tensors if t.kind == "intermediate"]
    wasted = sum(size for _, size in temporary) - peak_bytes(temporary)
    if wasted < _LEAST_BYTES or 100 * wasted < _LEAST_PCT * method.planned_bytes:
        return
    share = 100 * wasted / method.planned_bytes
    yield Finding(
        "naive_plan",
        f"The memory plan of {method.name} gives each of {len(tensors):,} tensors bytes of its "
        f"own. Reusing those that are no longer needed would save about {wasted:,} bytes, "
        f"{whole_percent(share)} of the planned memory.",
        method.name,
        amount=wasted,
        unit="bytes",
        details=details("memory", method.overview.model, "--by", "arena"),
        fix="Leave `memory_planning_algo` out of `MemoryPlanningPass`, so that it plans with "
        "`greedy` and not `naive`.",
        share_pct=share,
    )


def _exceeds_an_arena(method: ExportedMethod) -> bool:
    """Return whether an arena's tensors add up to more than it has, and so must share bytes."""
    t, arena = s.planned_tensor.c, s.arena.c
    query = sa.select(arena.id).join(s.planned_tensor).where(arena.method_id == method.id)
    is_more = sa.func.sum(t.size_bytes) > sa.func.max(t.offset_bytes + t.size_bytes)
    return method.connection.scalar(query.group_by(arena.id).having(is_more)) is not None
