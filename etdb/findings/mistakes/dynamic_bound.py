"""A dynamic size whose upper bound, for which memory is planned, is far too high or is missing."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import sqlalchemy as sa

from etdb.findings.finding import Finding, Stake, details
from etdb.findings.mistakes.facts import ExportedMethod, located, peak_bytes
from etdb.store import schema as s
from etdb.store.rows import Row, grouped, rows_with
from etdb.text.numbers import whole_percent
from etdb.text.words import joined
from etdb.values.literals import parse_shape, parse_sizes
from etdb.values.sizes import size_at

#: A bound is reported if it makes the dynamic tensors this many times the example's,
_LEAST_RATIO = 16
#: and adds this much to the planned memory. With no example to go by, it takes more.
_LEAST_BYTES, _LEAST_BYTES_ALONE = 32 << 20, 256 << 20
_LEAST_PCT = 25
#: A prompt's example is a few tokens, and says nothing of how long a real one is.
_ORDINARY_TOKENS = 8192
_TOKEN_TYPES = ("int64", "int32")


class _Dimension(NamedTuple):
    tensor: Row
    axis: int
    size: str
    planned: int
    example: int | None


def dynamic_bound(method: ExportedMethod) -> Iterator[Finding]:
    inputs = [tensor for tensor in method.inputs if tensor.is_dynamic]
    if not inputs:
        return
    dimensions = list(_dimensions(method, inputs))
    symbols = rows_with(method.connection, s.symbol.c.stage_id, [*method.stage_ids, 0][0])
    unbounded = {row.name for row in symbols if row.upper_bound is None}
    if missing := [each for each in dimensions if each.size in unbounded]:
        yield _without_bound(method, missing)
    if dimensions and all(each.example for each in dimensions):
        yield from _above_example(method, dimensions)
    elif not missing:
        yield from _without_example(method, inputs)


def _dimensions(method: ExportedMethod, inputs: Sequence[Row]) -> Iterator[_Dimension]:
    """Yield the symbolic sizes of the inputs, which only the graph has."""
    declared = method.declared_inputs(method.stage_ids[0]) if method.has_graph else []
    tensors = [value.id for value in declared if value.shape is not None]
    examples = _example_shapes(method)
    by_value = dict(zip(tensors, examples, strict=False)) if len(examples) == len(tensors) else {}
    for tensor in (t for t in inputs if t.input_position < len(declared)):
        value, planned = declared[tensor.input_position], _sizes(tensor)
        shape, example = parse_shape(value.shape) or (), by_value.get(value.id, ())
        for axis, size in enumerate(shape):
            if isinstance(size, str) and len(planned) == len(shape):
                given = example[axis] if len(example) == len(shape) else None
                yield _Dimension(tensor, axis, size, planned[axis], given)


def _example_shapes(method: ExportedMethod) -> list[tuple[int, ...]]:
    """Return the shapes of the largest inputs that the user gave, at export or since."""
    case, tensor = s.test_case.c, s.tensor.c
    query = (
        sa.select(case.id, tensor.shape)
        .join(s.tensor, tensor.test_case_id == case.id)
        .where(case.method_id == method.id, case.origin != "seeded", tensor.kind == "input")
        .where(tensor.shape.is_not(None))
        .order_by(case.id, tensor.position)
    )
    rows = method.connection.execute(query)
    cases = grouped((id_, parse_sizes(shape) or ()) for id_, shape in rows)
    return max(cases.values(), key=lambda shapes: sum(map(math.prod, shapes)), default=[])


def _above_example(method: ExportedMethod, dimensions: Sequence[_Dimension]) -> Iterator[Finding]:
    high = [d for d in dimensions if d.planned >= 2 * (d.example or 0)]
    high = [d for d in high if not _is_prompt(method, d.tensor, d.axis)]
    lowered = {each.size: each.example or 0 for each in high}
    sizes = _resized(method, {each.size: each.planned for each in dimensions}, lowered)
    shrunk = [(t, size) for t, size in sizes if size < t.size_bytes]
    if sum(t.size_bytes for t, _ in shrunk) < _LEAST_RATIO * sum(size for _, size in shrunk):
        return
    before = peak_bytes((t, t.size_bytes) for t in method.planned)
    needed = method.planned_bytes * peak_bytes(sizes) // max(before, 1)
    excess = method.planned_bytes - needed
    if excess >= _LEAST_BYTES and 100 * excess >= _LEAST_PCT * method.planned_bytes:
        words = (
            f"{method.name} plans {method.planned_bytes:,} bytes, since {_named(method, high)} may "
            f"reach {_shown(high, 'planned')}. At the example's {_shown(high, 'example')} it would "
            f"take about {needed:,} bytes, so the bound accounts for "
            f"{whole_percent(100 * excess / method.planned_bytes)} of the planned memory."
        )
        yield _too_high(method, words, excess)


def _resized(
    method: ExportedMethod, bounds: Mapping[str, int], lowered: Mapping[str, int]
) -> list[tuple[Row, int]]:
    """Return each planned tensor with its bytes at the lowered bounds, or as it is if unknown."""
    assert method.graph is not None
    before = cache(partial(size_at, symbols=_symbols(bounds)))
    after = cache(partial(size_at, symbols=_symbols({**bounds, **lowered})))
    elements: dict[tuple[int | None, ...], int] = {}
    for text in {value.shape for value in method.graph.values.values() if value.shape}:
        shape = parse_shape(text) or ()
        key, sizes = tuple(map(before, shape)), [after(size) or 0 for size in shape]
        if all(sizes) and any(isinstance(size, str) for size in shape):
            elements[key] = max(elements.get(key, 0), math.prod(sizes))
    return [
        (t, t.size_bytes * elements[_sizes(t)] // math.prod(_sizes(t)))
        if t.is_dynamic and _sizes(t) in elements
        else (t, t.size_bytes)
        for t in method.planned
    ]


def _symbols(sizes: Mapping[str, int]) -> dict[str, int]:
    """Return the symbols' values, given those of sizes such as `s27` and `32*s27 + 1`."""
    found = {}
    for size, value in sizes.items():
        for name in re.findall(r"\b[su]\d+\b", size)[:1]:
            offset, first = size_at(size, {name: 0}), size_at(size, {name: 1})
            if offset is not None and first is not None and first > offset:
                found[name] = (value - offset) // (first - offset)
    return found


def _without_example(method: ExportedMethod, inputs: Sequence[Row]) -> Iterator[Finding]:
    largest = max(inputs, key=lambda tensor: math.prod(_sizes(tensor)))
    fixed = peak_bytes((t, t.size_bytes) for t in method.planned if not t.is_dynamic)
    excess = peak_bytes((t, t.size_bytes) for t in method.planned) - fixed
    is_prompt = _is_prompt(method, largest, min(1, len(_sizes(largest)) - 1))
    if excess >= _LEAST_BYTES_ALONE and not is_prompt:
        words = (
            f"{method.name} plans {method.planned_bytes:,} bytes, since "
            f"{method.input_name(largest)} may be as large as {largest.shape}. Tensors that grow "
            f"with the inputs take {whole_percent(100 * excess / method.planned_bytes)} of that. "
            "The files have no example input to compare it with."
        )
        yield _too_high(method, words, excess)


def _is_prompt(method: ExportedMethod, tensor: Row, axis: int) -> bool:
    """Return whether it is an ordinary length of tokens, positions, a mask or embeddings."""
    sizes = _sizes(tensor)
    if axis < 0 or sizes[axis] > _ORDINARY_TOKENS:
        return False
    inputs = (t for t in method.tensors.values() if t.input_position is not None)
    lengths = {_sizes(t)[-1:] for t in inputs if t.dtype in _TOKEN_TYPES and len(_sizes(t)) <= 2}
    has_cache = any(t.kv_cache_part for t in method.planned)
    return (sizes[axis],) in lengths or has_cache


def _too_high(method: ExportedMethod, words: str, excess: int) -> Finding:
    operators = {op.name: op for op in method.operators if op.file}
    results = (t for t in method.planned if t.is_dynamic and t.graph_name in operators)
    largest = max(results, key=lambda t: t.size_bytes, default=None)
    writer = operators[largest.graph_name] if largest else None
    return Finding(
        "dynamic_bound",
        words,
        method.name,
        **located(writer),
        amount=excess,
        unit="bytes",
        details=details("memory", method.overview.model, "--by", "tensor"),
        fix="In `dynamic_shapes`, lower `max` in `torch.export.Dim(..., max=N)` to the largest "
        "size that the application passes. Shrink or split larger inputs before the call.",
        share_pct=100 * excess / method.planned_bytes,
    )


def _without_bound(method: ExportedMethod, dimensions: Sequence[_Dimension]) -> Finding:
    first = dimensions[0]
    return Finding(
        "dynamic_bound",
        f"No upper bound was given for {_named(method, dimensions)}, so {method.name} is planned "
        f"for the example's {_shown(dimensions, 'planned')}, and fails on anything larger.",
        method.name,
        amount=first.planned,
        unit="elements",
        details=details("memory", method.overview.model, "--by", "tensor"),
        fix="In `dynamic_shapes`, give the largest size that the application passes, as in "
        "`torch.export.Dim(..., max=N)` or `Dim.DYNAMIC(max=N)`.",
        stake=Stake.MAY_FAIL,
    )


def _of_first_input(dimensions: Sequence[_Dimension]) -> list[_Dimension]:
    return [each for each in dimensions if each.tensor.id == dimensions[0].tensor.id]


def _named(method: ExportedMethod, dimensions: Sequence[_Dimension]) -> str:
    axes = [str(each.axis) for each in _of_first_input(dimensions)]
    noun = "dimension" + "s" * (len(axes) > 1)
    return f"{noun} {joined(axes)} of {method.input_name(dimensions[0].tensor)}"


def _shown(dimensions: Sequence[_Dimension], field: str) -> str:
    return " by ".join(f"{getattr(each, field):,}" for each in _of_first_input(dimensions))


def _sizes(tensor: Row) -> tuple[int, ...]:
    return parse_sizes(tensor.shape) or ()
