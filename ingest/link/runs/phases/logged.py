"""Read the tokens and position of each call of an LLM from the values that it logged.

The runtime does not log a method's inputs as such. But the embedding's result has a row for each
token, and some kernel's result or delegate's input holds the position.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.rows import Row, grouped, quick_rows
from etdb.values.literals import parse_sizes

_INTEGERS = ("int64", "int32")


class LoggedTokens(NamedTuple):
    counts: list[int]
    positions: list[int] | None


def read_logged_tokens(
    connection: sa.Connection, run_id: int, iteration_ids: Sequence[int]
) -> LoggedTokens | None:
    t, v = s.tensor.c, s.logged_value.c
    query = (
        sa.select(t.iteration_id, v.instruction_position, v.position, t.dtype, t.shape, t.min_value)
        .select_from(s.logged_value.join(s.tensor).join(s.iteration))
        .where(s.iteration.c.run_id == run_id, v.instruction_position.is_not(None))
        .where(v.pass_number == 0, v.backend_event.is_(None), t.shape.is_not(None))
    )
    rows = quick_rows(connection, query.order_by(t.id))
    by_iteration = grouped((row.iteration_id, row) for row in rows)
    calls = [by_iteration[id_] for id_ in iteration_ids]
    if not all(calls):
        return None
    embeddings = _embeddings(connection, run_id)
    embedded = [[row for row in call if row.instruction_position in embeddings] for call in calls]
    counts = [_count(own or call) for own, call in zip(embedded, calls, strict=True)]
    if not all(counts):
        return None
    positions = _positions(calls, counts)
    # Any other value's length is the tokens' only if a position bears that out.
    return LoggedTokens(counts, positions) if positions or all(embedded) else None


def _embeddings(connection: sa.Connection, run_id: int) -> set[int]:
    e = s.event.c
    query = sa.select(e.instruction_position).where(e.run_id == run_id, e.kind == "kernel")
    return set(connection.scalars(query.where(e.name.contains("embedding"))))


def _count(values: Sequence[Row]) -> int:
    """Return the length of the first value that is shaped like token ids or embeddings, or 0."""
    for value in values:
        sizes = parse_sizes(value.shape) or ()
        if len(sizes) == (2 if value.dtype in _INTEGERS else 3):
            return sizes[1]
    return 0


def _positions(calls: Sequence[Sequence[Row]], counts: Sequence[int]) -> list[int] | None:
    """Return the lowest logged integer that advances by each call's tokens, or else starts over."""
    by_place = grouped(
        ((value.instruction_position, value.position), int(value.min_value))
        for call in calls
        for value in call
        if value.dtype in _INTEGERS and value.min_value is not None and 0 <= value.min_value < 2**53
    )
    fitting = []
    for series in (each for each in by_place.values() if len(each) == len(calls)):
        moves = zip(pairwise(series), counts, strict=False)
        slips = [after - (before + count) for (before, after), count in moves]
        if slips and max(slips) == 0 and 2 * slips.count(0) >= len(slips):
            fitting.append(series)
    return min(fitting, default=None)
