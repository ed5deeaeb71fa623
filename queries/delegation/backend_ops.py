"""Count the backends' own operations inside the compiled delegates."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import warn
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.text.numbers import counted
from etdb.values.frames import frame

_COLUMNS = {"op": str, "dtype": str, "count": int, "backend": str, "method": str}
_NO_DTYPE = "UNKNOWN"  # As ExecuTorch prints it.
_FILES = "(.tosa files)"

Distribution = Counter[tuple[str, str]]


def backend_ops(connection: sa.Connection, name: str | None, method: str | None) -> pd.DataFrame:
    model, _ = names.find(connection, name)
    methods = names.methods_of(connection, model.id, method)
    rows = [row for one in methods for row in _rows_of(connection, one)]
    if not rows and all(one.program_id is None for one in methods):
        raise NoDataError(f"model {model.name!r} has no compiled delegates; load its .pte")
    return frame(rows, _COLUMNS)


def _rows_of(connection: sa.Connection, method: Row) -> list[tuple[object, ...]]:
    query = sa.select(s.delegate).where(s.delegate.c.method_id == method.id)
    delegates = connection.execute(query.order_by(s.delegate.c.position)).all()
    rows: list[tuple[object, ...]] = []
    for backend in sorted({delegate.backend for delegate in delegates}):
        own = {d: _of_delegate(connection, d) for d in delegates if d.backend == backend}
        rows += _listed(sum(own.values(), Counter()), backend, method)
        if unread := [delegate for delegate, found in own.items() if not found]:
            _explain(unread, method)
            rows.append(("(unknown)", None, None, backend, method.name))
    if method.program_id is None:
        files = sa.select(s.stage.c.id).join(s.artifact).where(s.artifact.c.kind == "tosa")
        stages = connection.scalars(files.where(s.stage.c.method_id == method.id)).all()
        rows += _listed(_of_stages(connection, stages), _FILES, method)
    return rows


def _listed(found: Distribution, backend: str, method: Row) -> list[tuple[object, ...]]:
    return [(*key, count, backend, method.name) for key, count in sorted(found.items())]


def _of_delegate(connection: sa.Connection, delegate: Row) -> Distribution:
    """Count the operations in the delegate's blob, or else in its .tosa file."""
    ops = s.backend_op.c
    rows = connection.execute(sa.select(ops.op, ops.dtype).where(ops.delegate_id == delegate.id))
    found = Counter((op, dtype or _NO_DTYPE) for op, dtype in rows)
    if found or delegate.tosa_stage_id is None:
        return found
    return _of_stages(connection, [delegate.tosa_stage_id])


def _of_stages(connection: sa.Connection, stage_ids: Sequence[int]) -> Distribution:
    o, v = s.operator.c, s.value.c
    query = (
        sa.select(o.op, v.dtype)
        .outerjoin(s.value, sa.and_(v.operator_id == o.id, v.position == 0))
        .where(o.stage_id.in_(stage_ids))
    )
    rows = connection.execute(query)
    return Counter((op.removeprefix("tosa."), dtype or _NO_DTYPE) for op, dtype in rows)


def _explain(unread: Sequence[Row], method: Row) -> None:
    for why, count in Counter(map(_why_unread, unread)).items():
        which = counted(count, f"{unread[0].backend} delegate")
        warn(f"the operations of {which} in {method.name} are unknown: {why}")


def _why_unread(delegate: Row) -> str:
    if delegate.program_id is None:
        return "load the .pte"
    if delegate.scratch_bytes is not None:
        return "a Vela stream lists none, and no loaded .tosa file fits it alone"
    return str(delegate.note or "etdb does not read this backend's blobs")
