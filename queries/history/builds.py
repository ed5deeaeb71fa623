"""The delegation, size and memory of many builds, each figure in one query for all of them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from etdb.options import DELEGATE_CALL
from etdb.queries.choice import among
from etdb.queries.delegation.placement import ADDED_AT_LAST, Counts, Placement, total
from etdb.queries.size.totals import file_bytes, missing_weights
from etdb.store import schema as s
from etdb.store.rows import Row


class Method(NamedTuple):
    delegated_pct: float | None = None
    delegates: int | None = None
    memory_bytes: int | None = None
    #: The final stage has lost redundant nodes, so its percentage is not that of other stages.
    is_final: bool = False
    #: False for a method that only returns a constant.
    computes: bool = False


class Build(NamedTuple):
    size_bytes: int | None
    #: True if the size leaves out a .ptd that was not loaded.
    lacks_weights: bool
    #: By name.
    methods: dict[str, Method]


def read_builds(connection: sa.Connection, model_ids: Collection[int]) -> dict[int, Build]:
    sizes, lacking = file_bytes(connection, model_ids), missing_weights(connection, model_ids)
    methods = _methods(connection, model_ids)
    return {id_: Build(sizes.get(id_), id_ in lacking, methods[id_]) for id_ in model_ids}


class _Tally(Placement):
    """A method whose `operators` each stand for all the nodes that are placed alike."""

    def counts_by(self, key: Callable[[Row, bool], str]) -> dict[str, Counts]:
        """Only what `counts` asks for: how many of all the nodes are delegated."""
        delegated = total(
            op.tie_delegated_count
            if op.tie_group is not None
            else {True: 1 + op.getitem_count, False: 0, None: None}[op.is_delegated]
            for op in self.operators
        )
        return {"": Counts(delegated, None)}


def _methods(connection: sa.Connection, model_ids: Collection[int]) -> dict[int, dict[str, Method]]:
    m, i = s.method.c, s.instruction.c
    chosen = among(m.model_id, model_ids)
    operators = _by_method(connection, _alike_operators().where(chosen))
    d = s.delegate.c
    sizes = sa.select(d.method_id, d.node_count, d.output_count).join(s.method)
    delegates = _by_method(connection, sizes.where(chosen))
    arenas = sa.select(sa.func.sum(s.arena.c.size_bytes)).where(s.arena.c.method_id == m.id)
    query = (
        sa.select(s.method, s.stage.c.name.label("stage"), arenas.scalar_subquery().label("memory"))
        .add_columns(sa.exists().where(i.method_id == m.id, i.kind == "kernel").label("kernels"))
        .outerjoin(s.stage, sa.and_(s.stage.c.method_id == m.id, s.stage.c.is_linked))
        .where(chosen)
    )
    methods: dict[int, dict[str, Method]] = defaultdict(dict)
    for row in connection.execute(query):
        has_program, has_graph = row.program_id is not None, row.stage is not None
        kernels: Counter[str | None] = Counter([None] if row.kernels else [])
        tally = _Tally(
            row.name, has_program, has_graph, operators[row.id], delegates[row.id], kernels
        )
        if tally.computes or has_program:
            memory = int(row.memory or 0) if has_program else None
            methods[row.model_id][row.name] = Method(
                tally.counts().delegated_pct,
                tally.subgraphs,
                memory,
                row.stage == "final",
                tally.computes,
            )
    return methods


def _alike_operators() -> sa.Select[Any, Any, Any, Any, Any, int]:
    """For each group of the linked stages' operators, one with the others as its getitems."""
    o = s.operator.c
    alike = (s.stage.c.method_id, o.is_delegated, o.tie_group, o.tie_delegated_count)
    others = sa.cast(sa.func.sum(1 + o.getitem_count) - 1, sa.Integer)
    return (
        sa.select(*alike, sa.func.max(o.branch).label("branch"), others.label("getitem_count"))
        .select_from(s.operator.join(s.stage).join(s.method))
        .where(s.stage.c.is_linked, o.op != DELEGATE_CALL)
        .where(sa.or_(s.stage.c.name != "final", o.op.not_in(ADDED_AT_LAST)))
        .group_by(*alike)
    )


def _by_method(connection: sa.Connection, query: sa.Executable) -> dict[int, list[Row]]:
    rows = defaultdict(list)
    for row in connection.execute(query):
        rows[row.method_id].append(row)
    return rows
