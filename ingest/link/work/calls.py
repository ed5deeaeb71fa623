"""Find the sizes of a run's calls, and write the work of each phase's median call."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple, cast

import sqlalchemy as sa

from etdb.ingest.link.quantizers.flow import StageFlow, StageValue
from etdb.ingest.link.work.counter import WorkCounter
from etdb.ingest.link.work.sizes import POSITION
from etdb.store import schema as s
from etdb.store.rows import Row, executions_of, grouped
from etdb.store.schema.work import UPPER_BOUND
from etdb.store.writer import Writer
from etdb.text.numbers import counted
from etdb.values.literals import fits_shape, parse_shape, parse_sizes, shape_text
from etdb.values.sizes import size_at, symbols_in

_FIGURES = ("flops", "other_flops", "moved_bytes")
#: A shape in the graph, and the shape that a call gave it.
_Shapes = tuple[str | None, str | None]


class _Call(NamedTuple):
    #: The tokens that it took, if it is an LLM's.
    tokens: int | None
    symbols: dict[str, int]

    def size(self) -> tuple[int, int]:
        sizes = (size for name, size in self.symbols.items() if name != POSITION)
        return math.prod(sizes), self.symbols.get(POSITION, 0)


def write_run_work(writer: Writer, run_id: int, method_id: int, stage_id: int) -> None:
    connection = writer.connection
    counter = WorkCounter(connection, method_id, stage_id)
    query = sa.select(s.work.c.operator_id).join(s.operator)
    query = query.where(s.operator.c.stage_id == stage_id, s.work.c.basis == UPPER_BOUND)
    varying = set(connection.scalars(query))
    inputs = _inputs(counter.flow)
    shapes = grouped(_recorded_shapes(connection, run_id, counter.flow, inputs))
    has_cache = any(value.is_written for value in counter.flow.values.values())
    has_cache |= any(value.is_float and len(value.shape) > 3 for value in inputs[1:])
    calls = (row for row in executions_of(connection, run_id) if row.method_id == method_id)
    for phase, own in grouped((call.phase, call) for call in calls).items():
        own = [call for call in own if not call.is_warmup] or own
        tokens = [_tokens(call, has_cache) for call in own]
        middle = _middle(
            [
                _Call(n, _symbols(call, n, inputs, shapes[call.id]))
                for call, n in zip(own, tokens, strict=True)
            ]
        )
        counts = [counter.count(symbols, varying) for _, symbols in middle]
        words = " and ".join(_describe(each, inputs) for each in middle)
        for operator_id in counts[0]:
            works = [each[operator_id] for each in counts]
            if not any(work.is_bound for work in works):
                figures = {name: _mean([getattr(w, name) for w in works]) for name in _FIGURES}
                where = {"run_id": run_id, "phase": phase, "operator_id": operator_id}
                writer.add(s.run_work, **where, **figures, sizes=words)


def _inputs(flow: StageFlow) -> list[StageValue]:
    inputs = (value for value in flow.values.values() if value.kind == "input")
    return [value for value in inputs if flow.graphs[value.scope_id].kind == "root"]


def _recorded_shapes(
    connection: sa.Connection, run_id: int, flow: StageFlow, inputs: Sequence[StageValue]
) -> Iterator[tuple[int, _Shapes]]:
    """Yield each iteration's id with the shapes of its inputs and of its logged values."""
    t, in_run = s.tensor.c, s.iteration.c.run_id == run_id
    given = (
        sa.select(s.iteration.c.id, t.position, t.shape)
        .select_from(s.iteration.join(s.iteration_case))
        .join(s.tensor, t.test_case_id == s.iteration_case.c.test_case_id)
        .where(in_run, t.kind == "input", t.position < len(inputs))
    )
    for iteration_id, position, shape in connection.execute(given):
        yield iteration_id, (inputs[position].shape_text, shape)
    logged = sa.select(t.iteration_id, s.logged_value.c.value_id, t.shape).distinct()
    logged = logged.select_from(s.logged_value.join(s.tensor).join(s.iteration)).where(in_run)
    for iteration_id, value_id, shape in connection.execute(
        logged.order_by(*logged.selected_columns)
    ):
        if value := flow.values.get(value_id):
            yield iteration_id, (value.shape_text, shape)


def _tokens(call: Row, has_cache: bool) -> int | None:
    """Return a call's tokens. A model with no cache is given all the earlier ones again."""
    if has_cache or call.token_count is None:
        return cast(int | None, call.token_count)
    return None if call.token_position is None else int(call.token_position + call.token_count)


def _symbols(
    call: Row, tokens: int | None, inputs: Sequence[StageValue], shapes: Sequence[_Shapes]
) -> dict[str, int]:
    """Return the symbols that a call's recorded shapes settle, or else its tokens."""
    pairs = [
        pair
        for declared, actual in dict.fromkeys(shapes)
        if fits_shape(actual, declared)
        for pair in zip(parse_shape(declared) or (), parse_sizes(actual) or (), strict=True)
    ]
    token_axes = [size for each in inputs[:1] for size in each.shape if isinstance(size, str)]
    if tokens and len(token_axes) == 1:
        pairs.append((token_axes[0], tokens))
    found = {} if call.token_position is None else {POSITION: call.token_position}
    for size, actual in pairs:
        if isinstance(size, str) and (solved := _solve(size, actual)):
            found.setdefault(*solved)
    return found


@cache
def _solve(size: str, actual: int) -> tuple[str, int] | None:
    """Solve a size such as `4*s3 + 1` for its symbol. One such as `s3//2` has no single answer."""
    if len(names := symbols_in(size)) != 1:
        return None
    [name] = names
    offset, first = size_at(size, {name: 0}), size_at(size, {name: 1})
    if offset is None or first is None or first <= offset:
        return None
    value = (actual - offset) // (first - offset)
    fitting = [
        each for each in (value - 1, value, value + 1) if size_at(size, {name: each}) == actual
    ]
    return (name, value) if fitting == [value] else None


def _middle(calls: list[_Call]) -> list[_Call]:
    """Return the call of median size, or the two that a median of times lies between.

    A symbol counts only if every call's is known, since the times are those of all the calls.
    """
    shared = sorted(set.intersection(*(set(call.symbols) for call in calls)))
    calls = [_Call(tokens, {name: own[name] for name in shared}) for tokens, own in calls]
    calls.sort(key=_Call.size)
    low, high = calls[(len(calls) - 1) // 2], calls[len(calls) // 2]
    (size, position), (next_size, next_position) = low.size(), high.size()
    return [low] if size == next_size and next_position <= position + 1 else [low, high]


def _mean(figures: list[int | None]) -> int | None:
    return None if None in figures else sum(filter(None, figures)) // len(figures)


def _describe(call: _Call, inputs: Sequence[StageValue]) -> str:
    tokens, symbols = call
    if tokens:
        position = f" at position {symbols[POSITION]:,}" if POSITION in symbols else ""
        return counted(tokens, "token") + position
    shapes = {
        each.name: [size_at(size, symbols) or size for size in each.shape]
        for each in inputs
        if each.element_count is None
    }
    return ", ".join(f"{name} {shape_text(shape)}" for name, shape in shapes.items()) or "as logged"
