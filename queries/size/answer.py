"""Tabulate the bytes of a model's .pte and .ptd files, and list its kernels."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.output.destination import Output
from etdb.queries.catalog.builds import loaded_bytes
from etdb.queries.folding import asked_folding, require_foldable
from etdb.queries.size import SIZE_BY
from etdb.queries.size.stored_types import stored_types, types_by_key
from etdb.store import gaps, names
from etdb.store import schema as s
from etdb.store.folding import Folding
from etdb.store.labels import MODULE, OTHER, SHARED, shared_label
from etdb.store.ranges import Range, Used, read_missing, read_ranges
from etdb.store.rows import Row, grouped
from etdb.store.schema.sizes import COMPANION_ROLES
from etdb.store.sharing import shared
from etdb.store.views import view
from etdb.values.dtypes import item_size
from etdb.values.frames import Columns, frame, public_columns
from etdb.values.literals import parse_sizes

_Labels = tuple[str | int | None, ...]
#: The `file` of a weight that no loaded file holds. A program does not name its .ptd files.
_NOT_LOADED = "(a .ptd that is not loaded)"


class _Key(NamedTuple):
    """The row that a range is counted in."""

    labels: _Labels
    #: Set if the range is a row by itself, though another may have the same labels.
    alone: Range | None = None


#: A range's row, and what shares the range, if several things of the row's own sort do.
_Counted = tuple[_Key, Sequence[str]]


class _SizeRow(NamedTuple):
    labels: _Labels
    bytes: int
    sharers: Sequence[str]


def size(
    connection: sa.Connection,
    name: str | None,
    by: str,
    with_kinds: bool = False,
    *,
    fold: bool = False,
) -> pd.DataFrame:
    require_choice("by", by, SIZE_BY)
    if fold:
        require_foldable(by, ("module", "tensor"))
    model, _ = names.find(connection, name)
    if by == "kernel":
        return _kernels(connection, model)
    ranges = shared(read_ranges, connection, model.id)
    if not ranges:
        raise NoDataError(f"model {model.name!r} has no program; load its .pte")
    gaps.tell(connection, model.id, [gaps.PROGRAM])
    if loaded_bytes(connection, model.id) is None:
        warn(f"model {model.name!r} has no program, so this is the size of its .ptd alone")
    if by in ("tensor", "module"):
        _note_unnamed_weights(ranges)
    folding = asked_folding(connection, model.id) if fold else None
    if folding is not None:
        table = _folded(connection, model.id, ranges, by, folding)
    elif by == "module":
        table = _by_module(connection, model.id, ranges)
    elif by == "tensor":
        types = stored_types(connection, model.id, ranges)
        groups = _groups(ranges, partial(_by_tensor, types))
        rows = [row._replace(labels=(*row.labels, _files(items))) for row, items in groups]
        table = _table(rows, {**_TENSOR_COLUMNS, "file": str})
    else:
        columns, row_of = _GROUPINGS[by]
        table = _table([row for row, _ in _groups(ranges, row_of)], columns)
    if by in ("tensor", "module"):
        for name in ("dtype", "instances", "file"):  # After the released columns.
            if name in table:
                table[name] = table.pop(name)
    if by == "tensor":
        table.attrs["not_loaded"] = _not_loaded(connection, model.id, ranges, folding)
    return table if with_kinds else public_columns(table)


def _not_loaded(
    connection: sa.Connection, model_id: int, ranges: Sequence[Range], folding: Folding | None
) -> list[dict[str, Any]]:
    """List the weights that no loaded file holds, with the bytes that their shapes give.

    They are no rows of the table, which adds up to the loaded files.
    """
    missing = read_missing(connection, model_id, ranges)
    types = types_by_key(connection, model_id) if missing else {}
    folding = folding or Folding({})
    labelled = []
    for item in missing:
        key = item.uses[0].data_key
        label = _label(item, _each_folded(folding, item.weights))
        module = shared_label(_each_folded(folding, item.modules)) or None
        alone = None if item.weights else key
        labelled.append(((label, module, _shape(item), types.get(key), alone), item))
    rows = []
    for (label, module, shape, dtype, _), items in grouped(labelled).items():
        sizes, width = parse_sizes(shape), item_size(dtype or "")
        size = None if sizes is None or width is None else len(items) * width * math.prod(sizes)
        cells = {"tensor": label, "module": module, "shape": shape, "dtype": dtype}
        rows.append(cells | {"bytes": size, "instances": len(items), "file": _NOT_LOADED})
    return sorted(rows, key=lambda row: (-(row["bytes"] or 0), row["tensor"]))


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
    rows = connection.execute(query)
    return _table(
        [_SizeRow((n, kind), size, sharers[n]) for n, kind, size in rows], _MODULE_COLUMNS
    )


def _folded(
    connection: sa.Connection, model_id: int, ranges: Sequence[Range], by: str, folding: Folding
) -> pd.DataFrame:
    """Add up repeated blocks' rows. `instances` counts the modules or the weights in a row."""
    if by == "module":
        columns, row_of = _MODULE_COLUMNS, partial(_by_folded_module, folding)
    else:
        types = stored_types(connection, model_id, ranges)
        columns = {**_TENSOR_COLUMNS, "file": str}
        row_of = partial(_by_folded_tensor, types, folding)
    rows = []
    for row, items in _groups(ranges, row_of):
        members = {name for i in items for name in (i.modules if by == "module" else i.weights)}
        instances = max(Counter(map(folding.fold, members)).values(), default=1)
        file = [_files(items)] if by == "tensor" else []
        rows.append(row._replace(labels=(*row.labels, *file, instances)))
    return _table(rows, {**columns, "instances": int})


def _by_folded_module(folding: Folding, item: Range) -> _Counted:
    """Bytes that only the instances of one block share are that block's own."""
    if not item.modules:
        return _Key((item.description, OTHER)), ()
    modules = _each_folded(folding, item.modules)
    return _Key((shared_label(modules), SHARED if modules[1:] else MODULE)), modules


def _by_folded_tensor(types: Mapping[int, str], folding: Folding, item: Range) -> _Counted:
    """Weights of one folded name have a row for each shape and type."""
    key, sharers = _by_tensor(types, item)
    if not item.is_weight:
        return key, sharers
    label, _, shape, dtype, _, is_named = key.labels
    weights = _each_folded(folding, item.weights)
    module, kind = _by_folded_module(folding, item)[0].labels
    labels = (shared_label(weights) or label, module if item.modules else None, shape, dtype)
    alone = item if weights == item.weights else None
    return _Key((*labels, kind, is_named), alone), _each_folded(folding, sharers)


def _each_folded(folding: Folding, paths: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(map(folding.fold, paths)))


def _groups(
    ranges: Sequence[Range], row_of: Callable[[Range], _Counted]
) -> Iterator[tuple[_SizeRow, list[Range]]]:
    """Add up the ranges that are counted in one row, and yield the row with them."""
    placed = {item: row_of(item) for item in ranges}
    for key, items in grouped((placed[item][0], item) for item in ranges).items():
        sharers = [user for item in items if len(users := placed[item][1]) > 1 for user in users]
        yield _SizeRow(key.labels, sum(item.size for item in items), sharers), items


def _table(rows: Sequence[_SizeRow], columns: Columns) -> pd.DataFrame:
    """Build the table, the largest row first."""
    whole = sum(row.bytes for row in rows)
    cells = [
        (*labels, size, 100 * size / whole, ", ".join(dict.fromkeys(sharers)) or None)
        for labels, size, sharers in sorted(rows, key=lambda r: (-r.bytes, str(r.labels)))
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
    weights = item.weights
    label = _label(item, weights)
    # Other uses of one weight are its methods and delegates.
    users = (weights, item.methods, item.delegates)
    sharers = [user for group in users if len(group) > 1 for user in group]
    modules = item.modules
    kind = {0: OTHER, 1: MODULE}.get(len(modules), SHARED)
    shape, dtype = _shape(item), types.get(item.id)
    labels = (label, shared_label(modules) or None, shape, dtype, kind, bool(weights))
    return _Key(labels, item), sharers


def _label(item: Used, weights: Sequence[str]) -> str:
    first = item.readers[0]
    stated = first.data_key if first.role == "key" else first.name_in_blob
    return shared_label(weights) or f"({stated or 'unnamed'})"


def _shape(item: Used) -> str | None:
    first = item.readers[0]
    return None if first.role in COMPANION_ROLES else first.shape


def _files(items: Sequence[Range]) -> str:
    return shared_label(list(dict.fromkeys(item.file for item in items)))


def _by_delegate(item: Range) -> _Counted:
    return _Key((shared_label(item.delegates) or f"({item.kind})",)), item.delegates


_MODULE_COLUMNS: Columns = {"module": str, "_kind": str}
_TENSOR_COLUMNS: Columns = {
    **dict.fromkeys(("tensor", "module", "shape", "dtype", "_kind"), str),
    "_is_named": bool,
}
_GROUPINGS: dict[str, tuple[Columns, Callable[[Range], _Counted]]] = {
    "section": ({"file": str, "section": str, "name": str}, _by_section),
    "delegate": ({"delegate": str}, _by_delegate),
}


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    expendable = ["shared_by", "shape", "file"]
    if output.is_for_people and (absent := frame.attrs.get("not_loaded")):
        rows = pd.DataFrame([*frame.to_dict("records"), *absent], columns=frame.columns)
        frame = rows.astype({"bytes": "Int64"})
    if output.format == "table":
        optional = frame.columns.intersection(["shared_by", "dtype"])
        frame = frame.drop(columns=[name for name in optional if frame[name].isna().all()])
        if options["by"] == "tensor" and frame["file"].nunique() > 1:
            expendable = ["shared_by", "shape", "module", "share_pct"]
        elif options["by"] == "tensor":
            expendable = ["file", "shared_by", "shape"]
    output.show(frame, expendable)
