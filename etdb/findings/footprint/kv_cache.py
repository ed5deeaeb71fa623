"""The finding on an LLM's KV cache: its share of memory, and the options that shrink it."""

import math
import re
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from etdb.findings.finding import Finding, Stake, details, rounded_bytes
from etdb.ingest.records.kernels import WRITE_BACK
from etdb.overview import Overview
from etdb.queries.catalog.builds import planned_together, read_methods
from etdb.queries.memory.kv_cache import contents, methods_of, read_kv_caches
from etdb.queries.memory.ram import read_ram
from etdb.store import schema as s
from etdb.store.constant_methods import (
    constant_integer,
    is_from_llm_exporter,
    is_from_optimum,
    read_constants,
)
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.views import view
from etdb.text.numbers import percent
from etdb.text.words import joined
from etdb.values.literals import parse_sizes

#: A smaller share of the RAM, or of the planned memory if that is all that is known, is a fact.
_LEAST_PCT = 5
#: `--quantize_kv_cache` keeps a float32 scale and an int8 zero point for each head and position.
_SCALE_BYTES = 5
#: How transformers' export wrappers name their buffers.
_TRANSFORMERS_NAME = re.compile(r"(^|\.)key_cache_\d+$")


def kv_cache(overview: Overview) -> Iterator[Finding]:
    """Report each KV cache. Methods that each have a cache of the same make are one finding."""
    caches = read_kv_caches(overview.connection, overview.model_id)
    for alike in grouped(((c.bytes, contents(c)), c) for c in caches).values():
        yield _finding(overview, alike)


def _finding(overview: Overview, caches: Sequence[Row]) -> Finding:
    connection, cache = overview.connection, caches[0]
    methods = [name for each in caches for name in methods_of(each)]
    # Only a plan shows whether methods share their state.
    count = len(caches) if cache.is_planned else 1
    size, share = count * cache.bytes, None
    c = view("memory_tensor").c
    tensors = quick_rows(connection, sa.select(*c).where(c.method_id == cache.method_id))
    where = "" if cache.is_planned is None else " outside the planned memory"
    if cache.is_planned:
        rows = read_methods(connection, [overview.model_id])
        planned = planned_together([row for row in rows if row.method in methods])
        share = 100 * size / planned
        where = f", {percent(share)} of the planned memory of {joined(methods)}"
    ram = read_ram(connection, overview.model_id)
    if ram and ram.total >= size and not ram.unknown:
        share = 100 * size / ram.total
        where += f", and {percent(share)} of all the RAM"
    said = [f"The KV cache takes {size:,} bytes{where}: {contents(cache)}."]
    fixes: list[str] = []
    if count > 1:
        said.append(f"Each method has its own, of {cache.bytes:,} bytes.")
        fixes.append(
            "If they serve one conversation, `MemoryPlanningPass(share_mutable_buffers=True)` "
            f"saves {size - cache.bytes:,} bytes."
        )
    elif len(caches) > 1:
        said.append(f"The files do not say whether {joined(methods)} share it, or each have one.")
    elif share is None or share >= _LEAST_PCT:
        if copied := _copied_bytes(connection, cache.method_id):
            said.append(
                f"Each call also copies it to update it, and the copies take {copied:,} more bytes "
                "at the peak."
            )
        fixes += _fixes(connection, cache, tensors, copied > 0)
    folding = overview.folding
    modules = {folding.fold(t.module) for t in tensors if t.kv_cache_part and t.has_module}
    by = ("--by", "module", "--fold") if folding else ("--by", "tensor")
    return Finding(
        "kv_cache",
        " ".join(said),
        methods[0] if len(methods) == 1 else None,
        modules.pop() if len(modules) == 1 else None,
        amount=size,
        unit="bytes",
        details=details("memory", overview.model, *by) if tensors else None,
        fix=" ".join(fixes) or None,
        share_pct=share,
        stake=Stake.COST if fixes else Stake.FACT,
        summary=None if fixes else f"KV cache {rounded_bytes(size)}",
    )


def _fixes(
    connection: sa.Connection, cache: Row, tensors: Sequence[Row], is_copied: bool
) -> Iterator[str]:
    constants = read_constants(connection, cache.model_id)
    entries = [tensor for tensor in tensors if tensor.kv_cache_part == "entries"]
    is_stock = is_from_llm_exporter(constants)
    if is_copied:
        remedy = "ExecutorchBackendConfig(run_reinplace_pass=True)"
        if is_stock:
            remedy = "--use_sdpa_with_kv_cache"
        elif is_from_optimum(constants):
            remedy = "--use_custom_sdpa --use_custom_kv_cache"
        yield f"Export with `{remedy}`, which updates it in place."
    if (cache.context_length or 0) > 1:
        half = cache.context_length // 2
        per_token = (cache.bytes - cache.window_bytes) // cache.context_length
        saved = per_token * (cache.context_length - half)
        if is_stock:
            change = f"`--max_context_length {half}`"
            if (constant_integer(constants, "get_max_seq_len") or 0) > half:
                change += f" with `--max_seq_length {half}`"
        elif is_from_optimum(constants):
            change = f"optimum-executorch's `--max_seq_len {half}`"
        elif any(_TRANSFORMERS_NAME.search(tensor.name or "") for tensor in entries):
            change = f"`max_cache_len={half}` in the generation config's `cache_config`"
        else:
            change = "giving the cache's buffers that length"
        yield f"If a context of {half:,} tokens is enough, {change} saves {saved:,} bytes."
    # Only the custom attention reads an int8 cache, and it does so without a window's mask.
    can_quantize = is_stock and cache.basis == "kernels" and not cache.window_bytes
    if can_quantize and cache.dtype == "float32":
        saved = cache.bytes - sum(_quantized_bytes(tensor) for tensor in entries)
        if entries and saved > 0:
            yield (
                f"At the present length, `--quantize_kv_cache` saves {saved:,} bytes, "
                "at some cost in accuracy."
            )


def _copied_bytes(connection: sa.Connection, method_id: int) -> int:
    """Add up the results that are live at the peak, and are later copied into the cache."""
    target, source = s.program_tensor.alias(), s.program_tensor.alias()
    written, read = s.instruction_tensor.alias(), s.instruction_tensor.alias()
    planned = s.planned_tensor.c
    query = sa.select(source.c.id, planned.size_bytes).where(
        target.c.method_id == method_id,
        target.c.kv_cache_part.is_not(None),
        written.c.program_tensor_id == target.c.id,
        s.instruction.c.id == written.c.instruction_id,
        s.instruction.c.kernel.startswith(WRITE_BACK, autoescape=True),
        read.c.instruction_id == written.c.instruction_id,
        source.c.id == read.c.program_tensor_id,
        source.c.is_at_peak,
        planned.program_tensor_id == source.c.id,
        planned.kind != "state",
    )
    return sum(size for _, size in connection.execute(query.distinct()))


def _quantized_bytes(tensor: Row) -> int:
    *rows, channels = parse_sizes(tensor.shape) or (0,)
    return math.prod(rows) * (channels + _SCALE_BYTES)
