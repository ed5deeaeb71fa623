"""Count the operators that `check` can see: a graph's, what its nodes wrap, and a program's."""

from collections import Counter
from collections.abc import Iterable

import sqlalchemy as sa

from etdb.queries.graph.census import census, lowered_census
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.values.operator_kinds import CUSTOM, operator_kind

#: How often each operator occurs; None where the files do not say.
Census = dict[str, int | None]


def graph_operators(connection: sa.Connection, stage: Row) -> Census:
    """Count a stage's operators. An auto_functionalized node also counts as what it wraps."""
    counts = census(connection, stage)
    o = s.operator.c
    query = sa.select(o.wrapped_op).join(s.graph, s.graph.c.id == o.scope_id)
    query = query.where(o.stage_id == stage.id, o.wrapped_op != "", s.graph.c.kind != "delegate")
    counts.update(connection.scalars(query))
    return dict(counts)


def lowered_operators(connection: sa.Connection, linked: Row) -> Census | None:
    """Count likewise those that no delegate took, or return None if that is unknown."""
    found = lowered_census(connection, linked)
    o = s.operator.c
    query = sa.select(o.wrapped_op).where(o.stage_id == linked.id, o.wrapped_op != "")
    wrapped = Counter(connection.scalars(query.where(o.is_delegated.is_not(True))))
    return None if found is None else {**found, **wrapped}


def program_kernels(connection: sa.Connection, method_id: int) -> Census:
    """Count a method's calls of kernels, named as in `llama::update_cache.out`."""
    i = s.instruction.c
    query = sa.select(i.kernel).where(i.method_id == method_id, i.kernel != "")
    return dict(Counter(connection.scalars(query)))


def added_kernels(kernels: Census, operators: Iterable[str]) -> Census:
    """Return the custom kernels that match no operator: a pass made them after the recording."""
    known = {"::".join(op.split(".")[:2]) for op in operators}
    return {
        kernel: count
        for kernel, count in kernels.items()
        if operator_kind(kernel) == CUSTOM and kernel.partition(".")[0] not in known
    }
