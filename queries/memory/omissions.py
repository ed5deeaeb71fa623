"""Say what a program's planned memory leaves out, for every answer that quotes the figure."""

from collections.abc import Collection

import sqlalchemy as sa

from etdb.queries.choice import among
from etdb.store import schema as s
from etdb.store.sharing import shared
from etdb.text.words import joined


def plan_omissions(
    connection: sa.Connection, model_ids: Collection[int], method: str | None = None
) -> str | None:
    """Return a sentence on what these models' planned memory leaves out, or None with no program.

    Like a note, it has no capital and no full stop.
    """
    return shared(_omissions, connection, tuple(model_ids), method)


def _omissions(
    connection: sa.Connection, model_ids: Collection[int], method: str | None
) -> str | None:
    methods = sa.select(s.method.c.id).where(
        among(s.method.c.model_id, model_ids), s.method.c.program_id.is_not(None)
    )
    if method is not None:
        methods = methods.where(s.method.c.name == method)
    if connection.scalar(methods.limit(1)) is None:
        return None
    parts = []
    if callers := _provided_by_caller(connection, methods):
        parts.append(f"the {joined(callers)} that the application provides")
    if connection.scalar(sa.select(sa.exists().where(s.byte_use.c.method_id.in_(methods)))):
        parts.append("weights")
    parts += ["kernels' temporary memory", "the runtime's own structures"]
    backends = sa.select(s.delegate.c.backend).where(s.delegate.c.method_id.in_(methods))
    names = sorted(connection.scalars(backends.distinct()))
    if not names:
        return f"planned memory leaves out {joined(parts)}"
    scratch = connection.scalar(backends.with_only_columns(sa.func.max(s.delegate.c.scratch_bytes)))
    size = f"ask for up to {scratch:,} bytes of scratch" if scratch else "can be far larger"
    return (
        f"planned memory leaves out the memory inside {joined(names)} delegates, which {size}, "
        f"as well as {joined(parts)}"
    )


def _provided_by_caller(connection: sa.Connection, methods: sa.Select[tuple[int]]) -> list[str]:
    """Return the kinds of tensor that have neither a place in an arena nor data in a file."""
    t = s.program_tensor.c
    columns = t.input_position, t.output_position, t.qualified_name
    unplaced = sa.select(*columns).where(
        t.method_id.in_(methods),
        sa.or_(*(column.is_not(None) for column in columns)),
        ~sa.exists().where(s.planned_tensor.c.program_tensor_id == t.id),
        ~sa.exists().where(s.byte_use.c.program_tensor_id == t.id),
    )
    rows = connection.execute(unplaced).all()
    kinds = ("inputs", "outputs", "mutable buffers")
    return [kind for i, kind in enumerate(kinds) if any(row[i] is not None for row in rows)]
