"""Findings about memory and file size."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from etdb.findings.finding import Finding, details, dominant_instance, layer, rows_in
from etdb.findings.repeated_weights import describe_repeat
from etdb.output.cells import rows_of
from etdb.overview import Overview
from etdb.queries.catalog.builds import read_build
from etdb.queries.memory.omissions import plan_omissions
from etdb.store.labels import MODULE, OTHER, TOP_LEVEL
from etdb.text.numbers import percent
from etdb.text.words import sentence

#: What holds these kinds of tensor, whichever modules they belong to.
_HOLDERS = {"state": "state that is kept between calls", "input": "its inputs"}


def memory_peak(overview: Overview) -> Iterator[Finding]:
    """Report the method with the highest live peak, its arenas, and what holds most of the peak."""
    steps = overview.memory("instruction").frame
    if steps is None or not steps["bytes"].any():
        return
    [top] = rows_of(steps.nlargest(1, "bytes"))
    method, peak = top["method"], top["bytes"]
    arenas = [row["bytes"] for row in rows_in(overview.memory("arena")) if row["method"] == method]
    module, holder = _largest_holder(overview, method, peak)
    omissions = plan_omissions(overview.connection, [overview.model_id], method)
    yield Finding(
        "memory_peak",
        f"The application must allocate {sum(arenas):,} bytes of planned memory for {method}, "
        f"of which {peak:,} are live at the peak.{holder} {sentence(omissions or '')}",
        method,
        module,
        amount=peak,
        unit="bytes",
        details=details("memory", overview.model, "--by", "module" if module else "tensor"),
    )


def _largest_holder(overview: Overview, method: str, peak: int) -> tuple[str | None, str]:
    """Return the module that holds most of the peak, if one does, and a sentence on the holder."""
    sizes: Counter[tuple[str | None, str]] = Counter()
    folding = overview.folding
    instances = defaultdict(set)
    for row in rows_in(overview.memory("tensor")):
        if row["method"] == method and row["at_peak"]:
            # A delegate's output is at the top level too, if its operators span several modules.
            is_layer = row["_kind"] == MODULE and row["module"] != TOP_LEVEL
            if row["kv_cache"]:
                sizes[None, "the KV cache"] += row["bytes"]
            elif row["kind"] in _HOLDERS or not is_layer:
                sizes[None, _HOLDERS.get(row["kind"], "")] += row["bytes"] or 0
            else:
                sizes[folding.fold(row["module"]), "the results"] += row["bytes"] or 0
                instances[folding.fold(row["module"])].add(row["module"])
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
    again = describe_repeat(overview.connection, overview.model_id, module)
    yield Finding(
        "size",
        f"{_what_is_counted(overview)} takes {total:,} bytes. "
        f"The largest part, {percent(row['share_pct'])}, is {part}. {again or ''}".strip(),
        module=module,
        amount=total,
        unit="bytes",
        details=details("size", overview.model, "--by", *by),
    )


def _what_is_counted(overview: Overview) -> str:
    build = read_build(overview.connection, overview.model_id)
    if build.loaded_bytes is None:
        return "The .ptd, without its program,"
    return "The program, without its .ptd," if build.missing_weights else "The program"
