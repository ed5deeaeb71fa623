"""The finding about weights that are stored more than once, as an LLM's tied embedding often is."""

from collections.abc import Iterator, Sequence

from etdb.findings.finding import Finding, Stake, details, rounded_bytes
from etdb.overview import Overview
from etdb.queries.size.duplicates import Duplicate, Likeness, backends_of, find_duplicates
from etdb.store.constant_methods import is_from_llm_exporter, read_constants
from etdb.store.ranges import Range, read_missing, read_ranges
from etdb.store.rows import grouped
from etdb.store.sharing import shared
from etdb.text.numbers import percent
from etdb.text.words import first_few, joined

#: The copies that one change removes are reported from this size, and this share of the files.
_LEAST_BYTES, _LEAST_PCT = 16 << 10, 2
_MAX_NAMES = 3
_XNNPACK, _VULKAN, _CORE_ML = "XnnpackBackend", "VulkanBackend", "CoreMLBackend"

_ONE_PTD = (
    "Put all the weights in one .ptd, which stores equal bytes once: call "
    '`delegate_external_constants_pass_unlifted(module, lambda _: "weights")` on the exported '
    "program's `module()`, export that, and pass "
    '`ExecutorchBackendConfig(external_constants=lambda _: "weights")` to `to_executorch`.'
)
_WEIGHTS_AS_INPUTS = (
    "Or, to keep one file, use "
    "`XnnpackPartitioner(force_non_static_weights_for_f32_linear=True)`, "
    "which makes every float linear layer slower."
)
_LLM_ONE_PTD = (
    "Export with `export_llm` and `++export.foundation_weights_file=weights.ptd`. The weights then "
    "go into that file, which stores equal bytes once; give it to the runner with the program."
)
_LLM_FOUR_BITS = (
    "XNNPACK cannot share a 4-bit copy with the embedding. Export with "
    "`-qmode 8da4w -G 32 -E 4,32`, which keeps both copies in 4 bits, at some cost in accuracy."
)
_LLM_ON_VULKAN = (
    "Quantize both layers alike, with `-qmode 8da4w -G 32 -E 4,32`: Vulkan then stores one copy."
)
_SAME_QUANTIZATION = (
    "Give every layer that reads it the same type and scales, such as int8 for each row "
    "(`PerAxis(0)`) in both `IntxWeightOnlyConfig` and `Int8DynamicActivationIntxWeightConfig`."
)
_SHARED_METHODS = (
    "Lower the methods in one `to_edge_transform_and_lower`, and give the partitioner the spec "
    "from `CoreMLBackend.generate_multimethod_weight_sharing_strategy_compile_spec` with "
    "`POSITIONAL`."
)
_ONE_READER = (
    "Have one backend run every layer that reads it: pass the same `partitioner` for all methods "
    "to `to_edge_transform_and_lower`, and remove the fallbacks that read it or split its delegate."
)


def duplicate_weights(overview: Overview) -> Iterator[Finding]:
    """Report the repeated weights, with one finding for all that the same change removes."""
    connection, model_id = overview.connection, overview.model_id
    ranges = shared(read_ranges, connection, model_id)
    duplicates = sorted(find_duplicates(connection, model_id, ranges), key=lambda d: -d.wasted)
    if not duplicates:
        return
    total = sum(item.size for item in ranges)
    whole = "the loaded files" if read_missing(connection, model_id, ranges) else "the model's size"
    is_llm = is_from_llm_exporter(read_constants(connection, model_id))
    for (_, fix), own in grouped(((d.likeness, _fix(d, is_llm)), d) for d in duplicates).items():
        wasted = sum(each.wasted for each in own)
        share = 100 * wasted / total
        if wasted < _LEAST_BYTES or share < _LEAST_PCT:
            continue
        modules = [module for each in own for c in reversed(each.copies) for module in c.modules]
        yield Finding(
            "duplicate_weights",
            _describe(own, f"{wasted:,} bytes, {percent(share)} of {whole}"),
            module=modules[0] if modules else None,
            amount=wasted,
            unit="bytes",
            details=details("size", overview.model, "--by", "tensor"),
            fix=fix,
            share_pct=share,
            stake=Stake.COST if fix else Stake.FACT,
            summary=None if fix else f"{rounded_bytes(wasted)} of weights stored twice",
            explains=tuple(dict.fromkeys(modules)),
        )


def _describe(duplicates: Sequence[Duplicate], waste: str) -> str:
    """Word duplicates of one likeness, the largest first."""
    first = duplicates[0]
    times = "twice" if len(first.copies) == 2 else f"{len(first.copies):,} times"
    how = {
        Likeness.EQUAL: "with the same bytes",
        Likeness.REARRANGED: "in different layouts",
        Likeness.CONVERTED: "in different precisions"
        if len(set(first.dtypes)) > 1
        else "quantized or packed separately",
    }[first.likeness]
    words = f"{_subject(first)} stored {times}, {how}: {_places(first)}."
    if first.likeness is Likeness.CONVERTED:
        words += " The bytes differ, but a sample of the elements is in the same order."
    if len(duplicates) > 1:
        others = (
            "is one more weight" if len(duplicates) == 2 else f"are {len(duplicates) - 1:,} more"
        )
        return f"{words} So {others}; together they waste {waste}."
    return f"{words} That wastes {waste}."


def _subject(duplicate: Duplicate) -> str:
    names = list(dict.fromkeys(name for copy in duplicate.copies for name in copy.weights))
    if len(names) > 1:
        return f"{joined(first_few(names, _MAX_NAMES))} are one weight,"
    shape = list(duplicate.shape)
    return f"{names[0]} is" if names else f"A weight{f' of shape {shape}' * bool(shape)} is"


def _places(duplicate: Duplicate) -> str:
    """Say what each copy is for, with whatever else tells the copies apart."""
    copies = duplicate.copies
    has_methods = len({tuple(copy.methods) for copy in copies}) > 1
    has_files = len({copy.blob_id for copy in copies}) > 1
    readers = set(map(_readers, copies))
    if duplicate.likeness is Likeness.CONVERTED and len(readers) == 1 and not has_methods:
        types = joined([f"as {dtype}" for dtype in dict.fromkeys(duplicate.dtypes)])
        return f"{types}, for {readers.pop()}"
    places = []
    for copy, dtype in zip(copies, duplicate.dtypes, strict=True):
        words = [f"as {dtype}"] * (duplicate.likeness is Likeness.CONVERTED)
        words += [f"for {_readers(copy)}"] * bool(copy.methods)
        words += [f"in {joined(copy.methods)}"] * (has_methods and bool(copy.methods))
        words += [f"in {copy.file}"] * (has_files or not words)
        places.append(" ".join(words))
    distinct = list(dict.fromkeys(places))
    if len(distinct) == 1 and all(copy.delegates for copy in copies):
        return f"{distinct[0]}, in each delegate that reads it"
    return joined(distinct)


def _readers(copy: Range) -> str:
    return joined(sorted(backend or "a CPU kernel" for backend in backends_of(copy)))


def _fix(duplicate: Duplicate, is_llm: bool) -> str | None:
    """Return None if the copies are as small as the exporter can make them."""
    backends = frozenset().union(*map(backends_of, duplicate.copies))
    # Other backends keep their weights in the program, whatever they are tagged with.
    can_share_ptd = backends <= {None, _XNNPACK}
    if duplicate.likeness is Likeness.CONVERTED:
        if is_llm and can_share_ptd:
            return None if set(duplicate.dtypes) == {"int4"} else _LLM_FOUR_BITS
        if is_llm and backends == {_VULKAN}:
            return _LLM_ON_VULKAN
        if len(backends) == 1:
            return _SAME_QUANTIZATION
        return f"{_SAME_QUANTIZATION} {_ONE_PTD if can_share_ptd else _ONE_READER}"
    if duplicate.likeness is Likeness.EQUAL and can_share_ptd:
        if is_llm:
            return _LLM_ONE_PTD
        is_float_linear = duplicate.dtypes[0] == "float32" and backends == {None, _XNNPACK}
        is_float_linear &= len(duplicate.shape) == 2
        return " ".join([_ONE_PTD, *[_WEIGHTS_AS_INPUTS] * is_float_linear])
    if backends == {_CORE_ML} and len({tuple(copy.methods) for copy in duplicate.copies}) > 1:
        return _SHARED_METHODS
    return _ONE_READER
