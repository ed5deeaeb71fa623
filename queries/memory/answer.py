"""Tabulate each method's planned memory by arena, tensor, instruction or module."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.output.destination import Output
from etdb.queries.memory import MEMORY_BY
from etdb.queries.memory.omissions import plan_omissions
from etdb.store import names
from etdb.store import schema as s
from etdb.store.labels import MODULE, OTHER, common_module, layer_name, module_label
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.views import view
from etdb.values.frames import Columns, frame, public_columns

Rows = Iterator[tuple[Any, ...]]
_MAX_PEAK_MODULES = 3


class _MemoryPlan:
    """One method's memory plan, with the live bytes and the names that the link step stored."""

    def __init__(self, connection: sa.Connection, method: Row) -> None:
        self.connection = connection
        self.method = method
        arenas = sa.select(s.arena).where(s.arena.c.method_id == method.id)
        self.arenas = connection.execute(arenas.order_by(s.arena.c.position)).all()
        c = view("memory_tensor").c
        tensors = sa.select(*c).where(c.method_id == method.id)
        self.tensors = quick_rows(connection, tensors.order_by(c.tensor))
        steps = sa.select(s.instruction, s.delegate.c.backend)
        steps = steps.outerjoin(s.delegate).where(s.instruction.c.method_id == method.id)
        self.instructions = quick_rows(connection, steps.order_by(s.instruction.c.position))

    @cached_property
    def live(self) -> list[int]:
        """The live bytes at each instruction. A method with none still holds its inputs."""
        live = [step.live_bytes for step in self.instructions]
        return live or [sum(arena.peak_bytes for arena in self.arenas)]


def memory(
    connection: sa.Connection,
    name: str | None,
    by: str,
    method: str | None,
    with_kinds: bool = False,
    *,
    fold: bool = False,
) -> pd.DataFrame:
    require_choice("by", by, MEMORY_BY)
    model, _ = names.find(connection, name)
    methods = [row for row in names.methods_of(connection, model.id, method) if row.program_id]
    if not methods:
        raise NoDataError(f"model {model.name!r} has no memory plan; load its .pte")
    plans = [plan for row in methods if (plan := _MemoryPlan(connection, row)).arenas]
    warnings = [*filter(None, [plan_omissions(connection, [model.id], method)]), *_warnings(plans)]
    for message in warnings:
        warn(message)
    columns, rows_of = _TABLES[by]
    table = frame([row for plan in plans for row in rows_of(plan)], columns)
    table.attrs["warnings"] = warnings
    return table if with_kinds else public_columns(table)


def _warnings(plans: Sequence[_MemoryPlan]) -> Iterator[str]:
    for plan in plans:
        if any(tensor.bytes is None for tensor in plan.tensors):
            yield f"{plan.method.name} has tensors of an unknown type, so its peak may be higher"


def _at_peak(plan: _MemoryPlan) -> list[tuple[str, int, int, str]]:
    """Return each module's name, bytes, tensors and kind at the peak, the largest first."""
    sizes: Counter[tuple[str, str]] = Counter()
    counts: Counter[tuple[str, str]] = Counter()
    for tensor in plan.tensors:
        if tensor.at_peak:
            key = (tensor.module, MODULE if tensor.has_module else OTHER)
            sizes[key] += tensor.bytes or 0
            counts[key] += 1
    return [(name, size, counts[name, kind], kind) for (name, kind), size in sizes.most_common()]


def _by_arena(plan: _MemoryPlan) -> Rows:
    if modules := [f"{layer_name(module)} ({size:,})" for module, size, _, _ in _at_peak(plan)]:
        more, peak = ", and more" if len(modules) > _MAX_PEAK_MODULES else "", max(plan.live)
        note(
            f"{plan.method.name} peaks at {peak:,} bytes in instruction "
            f"{plan.live.index(peak)}, held by {', '.join(modules[:_MAX_PEAK_MODULES])}{more}"
        )
    for arena in plan.arenas:
        sizes = (arena.size_bytes, arena.peak_bytes, arena.size_bytes - arena.peak_bytes)
        yield plan.method.name, arena.position, *sizes, arena.peak_instruction


def _by_tensor(plan: _MemoryPlan) -> Rows:
    for t in sorted(plan.tensors, key=lambda tensor: -(tensor.bytes or 0)):
        what = (t.tensor, t.name, t.module, t.method, t.kind, t.dtype, t.shape)
        when = (t.first_instruction, t.last_instruction, t.at_peak)
        yield *what, t.bytes, t.arena, t.offset_bytes, *when, MODULE if t.has_module else OTHER


def _by_instruction(plan: _MemoryPlan) -> Rows:
    query = (
        sa.select(s.instruction.c.id, s.operator.c.module)
        .select_from(s.instruction.join(s.instruction_operator).join(s.operator))
        .where(s.instruction.c.method_id == plan.method.id)
    )
    paths, peak = grouped(quick_rows(plan.connection, query)), max(plan.live)
    for step in plan.instructions:
        module = module_label(common_module(paths[step.id])) if step.id in paths else None
        what = (step.kernel or step.backend or step.kind, module)
        yield step.position, *what, plan.method.name, step.live_bytes, step.live_bytes == peak


def _by_module(plan: _MemoryPlan) -> Rows:
    rows = _at_peak(plan)
    whole = sum(row[1] for row in rows)
    for module, size, count, kind in rows:
        yield module, plan.method.name, size, count, 100 * size / whole if whole else None, kind


def _columns(**kinds: type) -> Columns:
    return kinds


_TABLES: dict[str, tuple[Columns, Callable[[_MemoryPlan], Rows]]] = {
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
            _kind=str,
        ),
        _by_tensor,
    ),
    "instruction": (
        _columns(instruction=int, name=str, module=str, method=str, bytes=int, at_peak=bool),
        _by_instruction,
    ),
    "module": (
        _columns(module=str, method=str, bytes=int, tensors=int, share_pct=float, _kind=str),
        _by_module,
    ),
}


#: The columns to drop from a narrow terminal, in that order.
_TENSOR_EXPENDABLE = ("tensor", "kind", "dtype", "arena", "name", "shape")


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    is_detail = options["by"] != "arena" and frame["method"].nunique() == 1
    extras = _TENSOR_EXPENDABLE if options["by"] == "tensor" else ()
    output.show(frame, [*["method"] * is_detail, *extras])
