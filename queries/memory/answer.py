"""Tabulate the planned memory by arena, tensor, instruction or module, or all the RAM by part."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.output.cells import column_values
from etdb.output.destination import Output
from etdb.queries.catalog.builds import planned_together, read_methods
from etdb.queries.folding import asked_folding, require_foldable
from etdb.queries.memory import MEMORY_BY
from etdb.queries.memory.by_part import by_part, show_parts
from etdb.queries.memory.kv_cache import cache_notes
from etdb.queries.memory.omissions import plan_omissions
from etdb.queries.memory.ram import read_ram
from etdb.store import gaps, names
from etdb.store import schema as s
from etdb.store.folding import Folding, read_folding
from etdb.store.labels import MODULE, OTHER, common_module, layer_name, module_label
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.sharing import shared
from etdb.store.views import view
from etdb.text.arguments import option
from etdb.text.words import joined
from etdb.values.frames import Columns, frame, public_columns

Rows = Iterator[tuple[Any, ...]]
_MAX_PEAK_MODULES = 3


class _MemoryPlan:
    """One method's memory plan, with the live bytes and the names that the link step stored."""

    def __init__(self, connection: sa.Connection, method: Row, folding: Folding) -> None:
        self.connection = connection
        self.method = method
        self.folding = folding
        arenas = sa.select(s.arena).where(s.arena.c.method_id == method.id)
        self.arenas = connection.execute(arenas.order_by(s.arena.c.position)).all()
        self.tensors = shared(_read_tensors, connection, method.id)
        self.instructions = shared(_read_instructions, connection, method.id)

    @cached_property
    def live(self) -> list[int]:
        """The live bytes at each instruction. A method with none still holds its inputs."""
        live = [step.live_bytes for step in self.instructions]
        return live or [sum(arena.peak_bytes for arena in self.arenas)]

    def writer(self, tensor: Row) -> str | None:
        """Name the kernel or the delegate that first writes the tensor, if the method makes it."""
        if tensor.kind in ("input", "state") or not self.instructions:
            return None
        step = self.instructions[tensor.first_instruction]
        return f"{step.backend} {step.call}" if step.backend else step.kernel


def _read_tensors(connection: sa.Connection, method_id: int) -> list[Row]:
    c = view("memory_tensor").c
    return quick_rows(connection, sa.select(*c).where(c.method_id == method_id).order_by(c.tensor))


def _read_instructions(connection: sa.Connection, method_id: int) -> list[Row]:
    steps = sa.select(*s.instruction.c["id", "position", "kind", "kernel", "live_bytes"])
    steps = steps.add_columns(s.delegate.c.backend, s.delegate.c.position.label("call"))
    steps = steps.outerjoin(s.delegate).where(s.instruction.c.method_id == method_id)
    return quick_rows(connection, steps.order_by(s.instruction.c.position))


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
    if fold:
        require_foldable(by, ("module",))
    model, run = names.find(connection, name)
    methods = [row for row in names.methods_of(connection, model.id, method) if row.program_id]
    gaps.tell(connection, model.id, [gaps.PROGRAM])
    ram = read_ram(connection, model.id, method, run) if by == "part" else None
    if not methods or (by == "part" and ram is None):
        raise NoDataError(f"model {model.name!r} has no memory plan; load its .pte")
    if ram is not None:
        return by_part(ram, model.name if method is None else f"{model.name}'s {method}")
    folding = asked_folding(connection, model.id) if fold else Folding({})
    if by == "arena":  # Its note on the peak speaks of folded layers.
        folding = read_folding(connection, model.id)
    plans = [plan for row in methods if (plan := _MemoryPlan(connection, row, folding)).arenas]
    warnings = [*filter(None, [plan_omissions(connection, [model.id], method)]), *_warnings(plans)]
    for message in warnings:
        warn(message)
    for message in cache_notes(connection, model.id, {p.method.name: p.tensors for p in plans}):
        note(message)
    if by == "arena":
        _note_shared_arena(connection, model.id, plans)
        if whole := read_ram(connection, model.id, method, run):
            note(f"{option('by', 'part')} adds up all the RAM: {whole.describe()}")
    columns, rows_in = _TABLES[by]
    table = frame([row for plan in plans for row in rows_in(plan)], columns)
    if by == "module" and not fold:
        del table["instances"]
    table.attrs["warnings"] = warnings
    return table if with_kinds else public_columns(table)


def _note_shared_arena(
    connection: sa.Connection, model_id: int, plans: Sequence[_MemoryPlan]
) -> None:
    shared = [arena for plan in plans for arena in plan.arenas if arena.is_shared]
    if len(shared) > 1:
        together = planned_together(read_methods(connection, [model_id]))
        note(
            f"arena {shared[0].position} is one block that "
            f"{joined([plan.method.name for plan in plans])} share, so together their arenas are "
            f"{together:,} bytes"
        )


def _warnings(plans: Sequence[_MemoryPlan]) -> Iterator[str]:
    for plan in plans:
        if any(tensor.bytes is None for tensor in plan.tensors):
            yield f"{plan.method.name} has tensors of an unknown type, so its peak may be higher"


class _Holder(NamedTuple):
    module: str
    kind: str
    bytes: int
    tensors: int
    instances: set[str]

    @property
    def name(self) -> str:
        """The folded name, or that of the only instance that holds anything."""
        return self.module if len(self.instances) > 1 else min(self.instances)


def _at_peak(plan: _MemoryPlan) -> list[_Holder]:
    """Return what each module holds at the peak, the largest first."""
    groups = grouped(
        ((plan.folding.fold(t.module), MODULE) if t.has_module else (t.module, OTHER), t)
        for t in plan.tensors
        if t.at_peak
    )
    holders = [
        _Holder(name, kind, sum(t.bytes or 0 for t in own), len(own), {t.module for t in own})
        for (name, kind), own in groups.items()
    ]
    return sorted(holders, key=lambda holder: -holder.bytes)


def _by_arena(plan: _MemoryPlan) -> Rows:
    if modules := [f"{layer_name(each.name)} ({each.bytes:,})" for each in _at_peak(plan)]:
        more, peak = ", and more" if len(modules) > _MAX_PEAK_MODULES else "", max(plan.live)
        note(
            f"{plan.method.name} peaks at {peak:,} bytes in instruction "
            f"{plan.live.index(peak)}, held by {', '.join(modules[:_MAX_PEAK_MODULES])}{more}"
        )
    for arena in plan.arenas:
        sizes = (arena.size_bytes, arena.peak_bytes, arena.size_bytes - arena.peak_bytes)
        cache = sum(t.bytes for t in plan.tensors if t.kv_cache_part and t.arena == arena.position)
        yield (
            plan.method.name,
            arena.position,
            *sizes,
            arena.peak_instruction,
            cache,
            arena.is_shared,
        )


def _by_tensor(plan: _MemoryPlan) -> Rows:
    for t in sorted(plan.tensors, key=lambda tensor: -(tensor.bytes or 0)):
        what = (t.tensor, t.name, t.module, t.method, t.kind, t.dtype, t.shape)
        when = (t.first_instruction, t.last_instruction, t.at_peak)
        kind = MODULE if t.has_module else OTHER
        yield *what, t.bytes, t.arena, t.offset_bytes, *when, t.kv_cache_part, plan.writer(t), kind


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
    whole = sum(row.bytes for row in rows)
    for module, kind, size, count, instances in rows:
        share = 100 * size / whole if whole else None
        yield module, plan.method.name, size, count, share, len(instances), kind


def _columns(**kinds: type) -> Columns:
    return kinds


_TABLES: dict[str, tuple[Columns, Callable[[_MemoryPlan], Rows]]] = {
    "arena": (
        _columns(
            method=str,
            arena=int,
            bytes=int,
            peak_bytes=int,
            gap_bytes=int,
            peak_at=int,
            kv_cache_bytes=int,
            shared=bool,
        ),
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
            kv_cache=str,
            written_by=str,
            _kind=str,
        ),
        _by_tensor,
    ),
    "instruction": (
        _columns(instruction=int, name=str, module=str, method=str, bytes=int, at_peak=bool),
        _by_instruction,
    ),
    "module": (
        _columns(
            module=str,
            method=str,
            bytes=int,
            tensors=int,
            share_pct=float,
            instances=int,
            _kind=str,
        ),
        _by_module,
    ),
}


def with_tensor_names(tensors: pd.DataFrame) -> pd.DataFrame:
    """Call each tensor that the files do not name after what writes it, or else after its kind."""
    unnamed = [
        f"(output of {writer})" if writer else f"({kind})"
        for writer, kind in zip(*column_values(tensors[["written_by", "kind"]]), strict=True)
    ]
    return tensors.assign(name=tensors["name"].where(tensors["name"].notna(), unnamed))


#: The columns to drop from a narrow terminal, in that order.
_TENSOR_EXPENDABLE = ("tensor", "kind", "dtype", "arena", "kv_cache", "name", "shape")


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if options["by"] == "part":
        show_parts(output, frame)
        return
    if output.is_for_people and options["by"] == "tensor":
        frame = with_tensor_names(frame).drop(columns="written_by")
    if output.is_for_people:
        optional = frame.columns.intersection(["kv_cache_bytes", "shared", "kv_cache"])
        frame = frame.drop(columns=[name for name in optional if not frame[name].dropna().any()])
    is_detail = options["by"] != "arena" and frame["method"].nunique() == 1
    extras = _TENSOR_EXPENDABLE if options["by"] == "tensor" else ()
    output.show(frame, [*["method"] * is_detail, *extras])
