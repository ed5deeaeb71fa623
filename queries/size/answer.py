"""Tabulate the bytes of a model's .pte and .ptd files, and list its kernels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.output.destination import Output
from etdb.queries.catalog.builds import loaded_bytes
from etdb.queries.size import SIZE_BY
from etdb.queries.size.stored_types import stored_types
from etdb.store import names
from etdb.store import schema as s
from etdb.store.labels import OTHER, SHARED, shared_label
from etdb.store.ranges import Range, read_ranges
from etdb.store.rows import Row
from etdb.store.views import view
from etdb.values.frames import Columns, frame, public_columns

_Labels = tuple[str | bool | None, ...]


class _Key(NamedTuple):
    """The row that a range is counted in."""

    labels: _Labels
    #: Set if the range is a row by itself, though another may have the same labels.
    alone: Range | None = None


#: A range's row, and what shares the range, if several things of the row's own sort do.
_Counted = tuple[_Key, Sequence[str]]


def size(
    connection: sa.Connection,
    name: str | None,
    by: str,
    with_kinds: bool = False,
    *,
    fold: bool = False,
) -> pd.DataFrame:
    require_choice("by", by, SIZE_BY)
    model, _ = names.find(connection, name)
    if by == "kernel":
        return _kernels(connection, model)
    ranges = read_ranges(connection, model.id)
    if not ranges:
        raise NoDataError(f"model {model.name!r} has no program; load its .pte")
    if loaded_bytes(connection, model.id) is None:
        warn(f"model {model.name!r} has no program, so this is the size of its .ptd alone")
    if by in ("tensor", "module"):
        _note_unnamed_weights(ranges)
    if by == "module":
        table = _by_module(connection, model.id, ranges)
    elif by == "tensor":
        types = stored_types(connection, model.id, ranges)
        table = _added_up(ranges, _TENSOR_COLUMNS, partial(_by_tensor, types))
        table["dtype"] = table.pop("dtype")  # After the released columns.
    else:
        table = _added_up(ranges, *_GROUPINGS[by])
    return table if with_kinds else public_columns(table)


def _kernels(connection: sa.Connection, model: Row) -> pd.DataFrame:
    program_id = connection.scalar(sa.select(s.program.c.id).filter_by(model_id=model.id))
    if program_id is None:
        raise NoDataError(f"model {model.name!r} has no program; load its .pte")
    i, calls = s.instruction.c, sa.func.count()
    query = sa.select(i.kernel, calls).where(i.program_id == program_id, i.kernel.is_not(None))
    rows = connection.execute(query.group_by(i.kernel).order_by(calls.desc(), i.kernel)).all()
    if rows:
        note(f"EXECUTORCH_SELECT_OPS_LIST={','.join(sorted(row.kernel for row in rows))}")
    return frame(rows, {"kernel": str, "calls": int})


def _note_unnamed_weights(ranges: Sequence[Range]) -> None:
    if unnamed := sum(item.size for item in ranges if item.is_weight and not item.weights):
        note(
            f"the loaded files do not name {unnamed:,} bytes of weights and named data; "
            "most names come from the ETRecord"
        )


def _by_module(connection: sa.Connection, model_id: int, ranges: Sequence[Range]) -> pd.DataFrame:
    """Read the view `module_size`, and list in full the modules that share each row."""
    sharers: dict[str | None, list[str]] = defaultdict(list)
    for item in ranges:
        sharers[item.owner] += item.modules if item.owner_kind == SHARED else ()
    c = view("module_size").c
    query = sa.select(c.module, c.kind, c.bytes).where(c.model_id == model_id)
    rows = [((name, kind), size, sharers[name]) for name, kind, size in connection.execute(query)]
    return _table(rows, {"module": str, "_kind": str})


def _added_up(
    ranges: Sequence[Range], columns: Columns, row_of: Callable[[Range], _Counted]
) -> pd.DataFrame:
    sizes: Counter[_Key] = Counter()
    sharers: dict[_Key, list[str]] = defaultdict(list)
    for item in ranges:
        key, users = row_of(item)
        sizes[key] += item.size
        sharers[key] += users if len(users) > 1 else ()
    return _table([(key.labels, size, sharers[key]) for key, size in sizes.items()], columns)


def _table(rows: Sequence[tuple[_Labels, int, list[str]]], columns: Columns) -> pd.DataFrame:
    """Build the table from rows of (labels, bytes, sharers), the largest first."""
    whole = sum(size for _, size, _ in rows)
    cells = [
        (*labels, size, 100 * size / whole, ", ".join(dict.fromkeys(sharers)) or None)
        for labels, size, sharers in sorted(rows, key=lambda row: (-row[1], str(row[0])))
    ]
    return frame(cells, {**columns, "bytes": int, "share_pct": float, "shared_by": str})


def _by_section(item: Range) -> _Counted:
    if item.kind != "delegate":
        return _Key((item.file, item.kind, None)), item.methods
    name = f"{shared_label(item.delegates)} {item.part or ''}".rstrip()
    return _Key((item.file, item.kind, name)), item.delegates


def _by_tensor(types: Mapping[int, str], item: Range) -> _Counted:
    if not item.is_weight:
        return _Key((item.description, None, None, None, OTHER, False)), ()
    weights, first = item.weights, item.readers[0]
    label = shared_label(weights) or f"({first.data_key if first.role == 'key' else 'unnamed'})"
    # Other uses of one weight are its methods and delegates.
    users = (weights, item.methods, item.delegates)
    sharers = [user for group in users if len(group) > 1 for user in group]
    module = None if item.owner_kind == OTHER else item.owner
    shape = None if first.role == "scales" else first.shape
    labels = (label, module, shape, types.get(item.id), item.owner_kind, bool(weights))
    return _Key(labels, item), sharers


def _by_delegate(item: Range) -> _Counted:
    return _Key((shared_label(item.delegates) or f"({item.kind})",)), item.delegates


_TENSOR_COLUMNS: Columns = {
    **dict.fromkeys(("tensor", "module", "shape", "dtype", "_kind"), str),
    "_is_named": bool,
}
_GROUPINGS: dict[str, tuple[Columns, Callable[[Range], _Counted]]] = {
    "section": ({"file": str, "section": str, "name": str}, _by_section),
    "delegate": ({"delegate": str}, _by_delegate),
}


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if output.format == "table":
        optional = frame.columns.intersection(["shared_by", "dtype"])
        frame = frame.drop(columns=[name for name in optional if frame[name].isna().all()])
    output.show(frame, ["shared_by", "shape", "file"])
