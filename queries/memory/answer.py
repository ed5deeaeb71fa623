"""How much working memory does each method need, and what for?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.queries.frames import Columns, frame
from etdb.queries.memory import MEMORY_BY
from etdb.queries.memory.names import Owners
from etdb.queries.memory.plan import Plan, read_plan
from etdb.store import names
from etdb.store import schema as s

Rows = Iterator[tuple[Any, ...]]
PEAK_MODULES = 3


def memory(
    connection: sa.Connection, name: str | None, by: str, method: str | None
) -> pd.DataFrame:
    require_choice("by", by, MEMORY_BY)
    model, _ = names.find(connection, name)
    methods = [row for row in names.methods_of(connection, model.id, method) if row.program_id]
    if not methods:
        raise UsageError(f"model {model.name!r} has no memory plan; load its .pte")
    plans = [read_plan(connection, row) for row in methods]
    plans = [plan for plan in plans if plan.arenas]
    _say_what_is_left_out(connection, plans)
    columns, rows_of = _TABLES[by]
    return frame(
        [row for plan in plans for row in rows_of(plan, Owners(connection, plan))], columns
    )


def _say_what_is_left_out(connection: sa.Connection, plans: Sequence[Plan]) -> None:
    backends = sorted(
        {step.backend for plan in plans for step in plan.instructions if step.backend}
    )
    missing = "weights, the runtime's own structures, kernels' temporary memory"
    missing += f", and the memory inside {' and '.join(backends)} delegates" if backends else ""
    note(f"the plan leaves out {missing}")
    for plan in plans:
        own = s.delegate.c.method_id == plan.method.id
        scratch = connection.scalar(sa.select(sa.func.max(s.delegate.c.scratch_bytes)).where(own))
        if scratch:
            note(f"{plan.method.name} also needs {scratch:,} bytes of scratch for its delegates")
        if any(tensor.size_bytes is None for tensor in plan.tensors):
            warn(f"{plan.method.name} has tensors of an unknown type, so its peak may be higher")


def _at_peak(plan: Plan, owners: Owners) -> list[tuple[str, int, int]]:
    """Each module's bytes and tensors at the peak, the largest first."""
    sizes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for tensor in filter(plan.is_at_peak, plan.tensors):
        module = owners.of_tensor(tensor).module
        sizes[module] += tensor.size_bytes or 0
        counts[module] += 1
    return [(module, size, counts[module]) for module, size in sizes.most_common()]


def _by_arena(plan: Plan, owners: Owners) -> Rows:
    modules = [f"{module} ({size:,})" for module, size, _ in _at_peak(plan, owners)]
    if modules:
        more = ", and more" if len(modules) > PEAK_MODULES else ""
        note(
            f"{plan.method.name} peaks at {plan.live[plan.peak]:,} bytes in instruction "
            f"{plan.peak}, held by {', '.join(modules[:PEAK_MODULES])}{more}"
        )
    for arena in plan.arenas:
        live = plan.live_by_arena[arena.id]
        peak = int(live.max())
        figures = (arena.size_bytes, peak, arena.size_bytes - peak, int(live.argmax()))
        yield plan.method.name, arena.position, *figures


def _by_tensor(plan: Plan, owners: Owners) -> Rows:
    for t in sorted(plan.tensors, key=lambda tensor: -(tensor.size_bytes or 0)):
        what = (t.position, *owners.of_tensor(t), plan.method.name, t.kind, t.dtype, t.shape)
        when = (t.first_instruction, t.last_instruction, plan.is_at_peak(t))
        yield *what, t.size_bytes, t.arena, t.offset_bytes, *when


def _by_instruction(plan: Plan, owners: Owners) -> Rows:
    for step, live in zip(plan.instructions, plan.live.tolist(), strict=False):
        what = (step.kernel or step.backend or step.kind, owners.of_instruction(step))
        yield step.position, *what, plan.method.name, live, live == plan.live[plan.peak]


def _by_module(plan: Plan, owners: Owners) -> Rows:
    rows = _at_peak(plan, owners)
    whole = sum(size for _, size, _ in rows)
    for module, size, count in rows:
        yield module, plan.method.name, size, count, 100 * size / whole if whole else None


def _columns(**kinds: type) -> Columns:
    return kinds


_TABLES: dict[str, tuple[Columns, Callable[[Plan, Owners], Rows]]] = {
    "arena": (
        _columns(method=str, arena=int, bytes=int, peak_bytes=int, gap_bytes=int, peak_at=int),
        _by_arena,
    ),
    "tensor": (
        _columns(
            tensor=int,
            name=str,
            module=str,
            method=str,
            kind=str,
            dtype=str,
            shape=str,
            bytes=int,
            arena=int,
            offset=int,
            first_instruction=int,
            last_instruction=int,
            at_peak=bool,
        ),
        _by_tensor,
    ),
    "instruction": (
        _columns(instruction=int, name=str, module=str, method=str, bytes=int, at_peak=bool),
        _by_instruction,
    ),
    "module": (
        _columns(module=str, method=str, bytes=int, tensors=int, share_pct=float),
        _by_module,
    ),
}
