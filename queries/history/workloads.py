"""Tell which of an LLM's runs did the same work, as only those can show a change in the build."""

from collections.abc import Collection, Sequence
from statistics import median
from typing import NamedTuple

import sqlalchemy as sa

from etdb.queries.choice import among
from etdb.queries.diff.time.logs import LoggedPhase
from etdb.queries.diff.time.workload import are_near, describe_positions
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.text.words import joined
from etdb.timing.phases import DECODE, PREFILL


class Workload(NamedTuple):
    """What a time depends on, other than the build's speed. Most models have none of it."""

    #: The most positions that the program holds.
    context: int | None = None
    #: In a prefill, the distinct lengths of what is timed, in tokens; empty if they are unknown.
    lengths: tuple[int, ...] = ()
    #: The middle one of its positions, if they are known.
    position: float | None = None
    #: The lengths or the positions, in words.
    words: str | None = None

    def is_like(self, other: "Workload") -> bool:
        """Compare two of one phase. An unknown context, as of a runner's log, is like any."""
        if self.lengths != other.lengths or len({self.context, other.context} - {None}) > 1:
            return False
        if self.position is None or other.position is None:
            return self.position == other.position
        return are_near(self.position, other.position)

    def __str__(self) -> str:
        context = f"context {self.context:,}" if self.context else None
        return ", ".join(filter(None, [self.words, context]))


def _of_prefill(lengths: Collection[int], position: float | None) -> Workload:
    distinct = tuple(sorted(set(lengths)))
    sizes = [f"{length:,}" for length in distinct]
    words = joined(sizes) if len(sizes) < 3 else f"{sizes[0]} to {sizes[-1]}"
    return Workload(None, distinct, position, f"{words} {'token' if words == '1' else 'tokens'}")


def logged_workload(phase: str, generations: Sequence[LoggedPhase]) -> Workload:
    middle = median(each.middle for each in generations)
    if phase == PREFILL:
        return _of_prefill([each.tokens for each in generations], middle)
    words = describe_positions([end for each in generations for end in each.ends])
    are_known = all(each.is_position_known for each in generations)
    return Workload(position=middle, words=words if are_known else f"{words} or later")


def profiled_workloads(
    connection: sa.Connection, model_ids: Collection[int]
) -> dict[tuple[int, str | None], Workload]:
    """Return the work of the profiles' calls, by run id and phase, where it is known."""
    i = s.iteration.c
    position = sa.cast(i.token_position, sa.Double)
    query = (
        sa.select(i.run_id, i.phase, i.token_count, sa.func.count().label("calls"))
        .add_columns(sa.func.avg(position).label("middle"))
        .add_columns(sa.func.min(i.token_position).label("first"))
        .add_columns(sa.func.max(i.token_position).label("last"))
        .select_from(s.run.join(s.iteration, i.run_id == s.run.c.id))
        .where(among(s.run.c.model_id, model_ids), i.phase.in_((PREFILL, DECODE)), ~i.is_warmup)
        .where(sa.func.coalesce(i.token_count, 1) > 0)
        .group_by(i.run_id, i.phase, i.token_count)
    )
    phases = grouped(((row.run_id, row.phase), row) for row in connection.execute(query))
    return {key: _profiled(key[1], rows) for key, rows in phases.items()}


def _profiled(phase: str, rows: Sequence[Row]) -> Workload:
    """Combine the rows of one phase, of which there is one for each size of call."""
    middle = None
    if all(row.middle is not None for row in rows):
        middle = sum(row.middle * row.calls for row in rows) / sum(row.calls for row in rows)
    lengths = [row.token_count for row in rows]
    if phase == PREFILL:
        return Workload() if None in lengths else _of_prefill(lengths, middle)
    if middle is None:
        return Workload()
    ends = [end for row in rows for end in (row.first, row.last)]
    return Workload(position=middle, words=describe_positions(ends))
