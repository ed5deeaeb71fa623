"""The delegation, size and memory of many builds, each figure in one query for all of them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from etdb.queries.placement import ADDED_AT_LAST, DELEGATE_CALL, Counts, Placement, total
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


def among(column: sa.ColumnElement[Any], ids: Collection[int]) -> sa.ColumnElement[bool]:
    """`column IN ids`, written out, as there may be more ids than a statement has parameters."""
    return column.in_(sa.bindparam(None, list(ids), sa.Integer, literal_execute=True))


def read_builds(connection: sa.Connection, model_ids: Collection[int]) -> dict[int, Build]:
    programs, data = (_file_sizes(connection, t, model_ids) for t in (s.program, s.data_file))
    lacking = _lacking_weights(connection, model_ids)
    methods = _methods(connection, model_ids)
    return {
        id_: Build(total([programs.get(id_), data.get(id_, 0)]), id_ in lacking, methods[id_])
        for id_ in model_ids
    }


def _file_sizes(
    connection: sa.Connection, files: sa.Table, model_ids: Collection[int]
) -> dict[int, int]:
    model_id = s.artifact.c.model_id
    query = (
        sa.select(model_id, sa.func.sum(s.blob.c.size_bytes))
        .select_from(files.join(s.blob).join(s.artifact, s.artifact.c.id == files.c.artifact_id))
        .where(among(model_id, model_ids))
        .group_by(model_id)
    )
    return {id_: int(size) for id_, size in connection.execute(query)}


def _lacking_weights(connection: sa.Connection, model_ids: Collection[int]) -> set[int]:
    """The models that look up a key which neither their program nor a loaded .ptd holds."""
    u = s.byte_use.c
    wanted = (
        sa.select(s.method.c.model_id, u.data_key)
        .select_from(s.byte_use.join(s.method))
        .where(among(s.method.c.model_id, model_ids))
        .where(u.byte_range_id.is_(None), u.data_key.is_not(None))
    )
    in_program = (
        sa.select(s.program.c.model_id, u.data_key)
        .select_from(s.byte_use.join(s.byte_range).join(s.program))
        .where(among(s.program.c.model_id, model_ids), u.data_key.is_not(None))
    )
    in_data = (
        sa.select(s.artifact.c.model_id, s.named_data.c.name)
        .select_from(s.named_data.join(s.data_file).join(s.artifact))
        .where(among(s.artifact.c.model_id, model_ids))
    )
    missing = sa.except_(wanted, in_program, in_data).subquery()
    return set(connection.scalars(sa.select(missing.c.model_id).distinct()))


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
