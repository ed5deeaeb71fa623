"""Findings about the RAM and the files as a whole, and their largest parts."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import sqlalchemy as sa

from etdb.findings.finding import (
    Finding,
    Stake,
    details,
    dominant_instance,
    layer,
    rounded_bytes,
    rows_in,
)
from etdb.overview import Overview
from etdb.queries.catalog.builds import read_build
from etdb.queries.memory.omissions import plan_omissions
from etdb.queries.memory.ram import Ram, read_ram
from etdb.store import schema as s
from etdb.store.labels import OTHER, TOP_LEVEL
from etdb.store.ram import WORKSPACE
from etdb.store.rows import Row, quick_rows
from etdb.store.views import view
from etdb.text.numbers import percent
from etdb.text.words import joined, sentence

#: What holds these kinds of tensor, whichever modules they belong to.
_HOLDERS = {"state": "state that is kept between calls", "input": "its inputs"}
#: A workspace is reported from this size on, if it is also this share of the RAM.
_LEAST_WORKSPACE_BYTES, _LEAST_WORKSPACE_PCT = 16_000_000, 80


def memory_peak(overview: Overview) -> Iterator[Finding]:
    """Report the RAM, and the method with the highest live peak: its arenas, and what holds it."""
    ram = read_ram(overview.connection, overview.model_id)
    if ram is None or not (plans := _planned_methods(overview)):
        return
    total = f"In all, the RAM is {ram.describe()}."
    fact = partial(Finding, "memory_peak", unit="bytes", stake=Stake.FACT, summary=_summary(ram))
    top = max(plans, key=lambda row: row.peak)
    if not top.peak:
        by_part = details("memory", overview.model, "--by", "part")
        yield fact(f"No memory is planned. {total}", amount=0, details=by_part)
        return
    method, peak = top.name, top.peak
    module, holder = _largest_holder(overview, top.id, peak)
    omissions = plan_omissions(overview.connection, [overview.model_id], method)
    yield fact(
        f"The application must allocate {int(top.planned):,} bytes of planned memory for {method}, "
        f"of which {peak:,} are live at the peak.{holder} {sentence(omissions or '')} {total}",
        method,
        module,
        amount=peak,
        details=details("memory", overview.model, "--by", "module" if module else "tensor"),
    )


def _planned_methods(overview: Overview) -> list[Row]:
    """Return the program's methods, each with its arenas' size and its most live bytes."""
    method, step, arena = s.method.c, s.instruction.c, s.arena.c
    planned = sa.select(sa.func.sum(arena.size_bytes)).where(arena.method_id == method.id)
    peak = sa.select(sa.func.max(step.live_bytes)).where(step.method_id == method.id)
    query = (
        sa.select(method.id, method.name, planned.scalar_subquery().label("planned"))
        .add_columns(sa.func.coalesce(peak.scalar_subquery(), 0).label("peak"))
        .where(method.model_id == overview.model_id, method.program_id.is_not(None))
    )
    return sorted(quick_rows(overview.connection, query), key=lambda row: row.name)


def _summary(ram: Ram) -> str:
    size = rounded_bytes(ram.total)
    if ram.unknown:
        return f"RAM at least {size} ({joined([part.part for part in ram.unknown])} unknown)"
    if ram.measured is None:
        return f"RAM {size} (estimated)"
    if ram.rest:
        return f"RAM {size} (measured)"
    return f"RAM {size} (estimated; {rounded_bytes(ram.measured.bytes)} measured)"


def delegate_workspace(overview: Overview) -> Iterator[Finding]:
    """Report tensors inside a delegate that take far more RAM than the plan and the weights."""
    ram = read_ram(overview.connection, overview.model_id)
    if ram is None or (part := ram.parts[0]).kind != WORKSPACE or part.bytes is None:
        return
    share = 100 * part.bytes / ram.estimate
    if part.bytes < _LEAST_WORKSPACE_BYTES or share < _LEAST_WORKSPACE_PCT:
        return
    if (op := _largest_workspace_op(overview)) is None:
        return
    module = op.module or None
    fix = "Export with a smaller input, and run the model on tiles or chunks of it."
    if op.dtype == "fp32":
        fix += (
            " Static int8 quantization (`XNNPACKQuantizer`) makes such tensors a quarter as large."
        )
    yield Finding(
        "delegate_workspace",
        f"{part.part} takes an estimated {part.bytes:,} bytes, {percent(share)} of the RAM, and "
        f"the memory plan does not show it. The largest block in it is for a {op.op}"
        f"{f' of {layer(module)}' if module else ''}, whose result is {op.shape}.",
        op.method,
        module,
        amount=part.bytes,
        unit="bytes",
        details=details("memory", overview.model, "--by", "part"),
        fix=fix,
        share_pct=share,
    )


def _largest_workspace_op(overview: Overview) -> Row | None:
    """Return the operation that needs most of the largest workspace, with its module if known."""
    use, op, operator = s.delegate_memory.c, s.backend_op.c, s.operator.c
    module = (
        sa.select(sa.func.min(operator.module))
        .select_from(s.instruction.join(s.instruction_operator).join(s.operator))
        .where(s.instruction.c.delegate_id == use.delegate_id)
        .where(operator.debug_handle == op.debug_handle)
    )
    query = (
        sa.select(op.op, op.dtype, op.shape, s.method.c.name.label("method"))
        .add_columns(module.scalar_subquery().label("module"))
        .select_from(s.method.join(s.delegate).join(s.delegate_memory))
        .join(s.backend_op, op.delegate_id == use.delegate_id)
        .where(s.method.c.model_id == overview.model_id, use.kind == WORKSPACE)
        .where(op.position == use.backend_op_position)
        .order_by(use.size_bytes.desc(), use.delegate_id)
    )
    return overview.connection.execute(query.limit(1)).first()


def _largest_holder(overview: Overview, method_id: int, peak: int) -> tuple[str | None, str]:
    """Return the module that holds most of the peak, if one does, and a sentence on the holder."""
    sizes: Counter[tuple[str | None, str]] = Counter()
    folding = overview.folding
    instances = defaultdict(set)
    c = view("memory_tensor").c
    query = sa.select(*c).where(c.method_id == method_id, c.at_peak)
    query = query.order_by(sa.func.coalesce(c.bytes, 0).desc(), c.tensor)
    for row in quick_rows(overview.connection, query):
        # A delegate's output is at the top level too, if its operators span several modules.
        is_layer = row.has_module and row.module != TOP_LEVEL
        if row.kv_cache_part:
            sizes[None, "the KV cache"] += row.bytes
        elif row.kind in _HOLDERS or not is_layer:
            sizes[None, _HOLDERS.get(row.kind, "")] += row.bytes or 0
        else:
            sizes[folding.fold(row.module), "the results"] += row.bytes or 0
            instances[folding.fold(row.module)].add(row.module)
    [((module, holder), held)] = sizes.most_common(1)
    if module is not None:
        module = module if len(instances[module]) > 1 else min(instances[module])
        holder = f"{holder} of {layer(module)}"
    if not holder:
        return None, ""
    # If tensors share bytes, they add up to more than the peak, and a percentage would mislead.
    share = f", {percent(100 * held / peak)}," if sizes.total() == peak else ""
    return module, f" The largest part of that{share} is {holder}."


def largest_module(overview: Overview) -> Iterator[Finding]:
    """Report the size of the files, and their largest part."""
    rows = rows_in(overview.size("module", fold=True))
    if not rows:
        return
    total, row = sum(row["bytes"] for row in rows), rows[0]
    if row.get("instances", 1) > 1:
        row = dominant_instance(overview, rows, rows_in(overview.size("module")), "bytes") or row
    module = None if row["_kind"] == OTHER else row["module"]
    part = f"the weights of {layer(module)}" if module else f"listed as {row['module']}"
    by = ["module" if module else "section"]
    if row.get("instances", 1) > 1:
        part, by = f"{part}, in {row['instances']:,} instances", [*by, "--fold"]
    yield Finding(
        "size",
        f"{_what_is_counted(overview)} takes {total:,} bytes. "
        f"The largest part, {percent(row['share_pct'])}, is {part}.",
        module=module,
        amount=total,
        unit="bytes",
        details=details("size", overview.model, "--by", *by),
        stake=Stake.FACT,
        summary=_size_summary(overview, total),
    )


def _what_is_counted(overview: Overview) -> str:
    build = read_build(overview.connection, overview.model_id)
    if build.loaded_bytes is None:
        return "The .ptd, without its program,"
    return "The program, without its .ptd," if build.missing_weights else "The program"


def _size_summary(overview: Overview, total: int) -> str:
    build = read_build(overview.connection, overview.model_id)
    if build.loaded_bytes is None:
        return f".ptd {rounded_bytes(total)}"
    return f"size {rounded_bytes(total)}" + " without its .ptd" * bool(build.missing_weights)
