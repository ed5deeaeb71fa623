"""Tabulate the bytes of a model's .pte and .ptd files, and list its kernels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.output.destination import Output
from etdb.queries.catalog.builds import loaded_bytes
from etdb.queries.folding import asked_folding, require_foldable
from etdb.queries.size import SIZE_BY
from etdb.queries.size.stored_types import stored_types
from etdb.store import names
from etdb.store import schema as s
from etdb.store.folding import Folding
from etdb.store.labels import MODULE, OTHER, SHARED, shared_label
from etdb.store.ranges import Range, Used, read_missing, read_ranges
from etdb.store.rows import Row, grouped
from etdb.store.schema.sizes import COMPANION_ROLES
from etdb.store.views import view
from etdb.values.frames import Columns, frame, public_columns

_Item = TypeVar("_Item", bound=Used)
_Labels = tuple[str | int | None, ...]
#: The `file` of a weight that no loaded file holds. A program does not name its .ptd files.
_NOT_LOADED = "(a .ptd that is not loaded)"


class _Key(NamedTuple):
    """The row that a range is counted in."""

    labels: _Labels
    #: Set if the range is a row by itself, though another may have the same labels.
    alone: Used | None = None


#: A range's row, and what shares the range, if several things of the row's own sort do.
_Counted = tuple[_Key, Sequence[str]]


class _SizeRow(NamedTuple):
    labels: _Labels
    #: In the loaded files, so that the rows add up to those.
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
    ranges = read_ranges(connection, model.id)
    if not ranges:
        raise NoDataError(f"model {model.name!r} has no program; load its .pte")
    if loaded_bytes(connection, model.id) is None:
        warn(f"model {model.name!r} has no program, so this is the size of its .ptd alone")
    if by in ("tensor", "module"):
        _note_unnamed_weights(ranges)
    if fold:
        table = _folded(connection, model.id, ranges, by)
    elif by == "module":
        table = _by_module(connection, model.id, ranges)
    elif by == "tensor":
        types = stored_types(connection, model.id, ranges)
        tensors = [*ranges, *read_missing(connection, model.id, ranges)]
        groups = _groups(tensors, partial(_by_tensor, types))
        rows = [row._replace(labels=(*row.labels, _files(items))) for row, items in groups]
        table = _table(rows, {**_TENSOR_COLUMNS, "file": str})
    else:
        columns, row_of = _GROUPINGS[by]
        table = _table([row for row, _ in _groups(ranges, row_of)], columns)
    if by in ("tensor", "module"):
        for name in ("dtype", "instances", "file"):  # After the released columns.
            if name in table:
                table[name] = table.pop(name)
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
    rows = connection.execute(query)
    return _table(
        [_SizeRow((n, kind), size, sharers[n]) for n, kind, size in rows], _MODULE_COLUMNS
    )


def _folded(
    connection: sa.Connection, model_id: int, ranges: Sequence[Range], by: str
) -> pd.DataFrame:
    """Add up repeated blocks' rows. `instances` counts the modules or the weights in a row."""
    folding = asked_folding(connection, model_id)
    counted: list[Used] = [*ranges]
    if by == "module":
        columns, row_of = _MODULE_COLUMNS, partial(_by_folded_module, folding)
    else:
        types = stored_types(connection, model_id, ranges)
        counted += read_missing(connection, model_id, ranges)
        columns = {**_TENSOR_COLUMNS, "file": str}
        row_of = partial(_by_folded_tensor, types, folding)
    rows = []
    for row, items in _groups(counted, row_of):
        members = {name for i in items for name in (i.modules if by == "module" else i.weights)}
        instances = max(Counter(map(folding.fold, members)).values(), default=1)
        file = [_files(items)] if by == "tensor" else []
        rows.append(row._replace(labels=(*row.labels, *file, instances)))
    return _table(rows, {**columns, "instances": int})


def _by_folded_module(folding: Folding, item: Used) -> _Counted:
    """Bytes that only the instances of one block share are that block's own."""
    modules = _each_folded(folding, item.modules)
    if not modules:
        return _Key((_description(item), OTHER)), ()
    return _Key((shared_label(modules), SHARED if modules[1:] else MODULE)), modules


def _by_folded_tensor(types: Mapping[int, str], folding: Folding, item: Used) -> _Counted:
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
    counted: Sequence[_Item], row_of: Callable[[_Item], _Counted]
) -> Iterator[tuple[_SizeRow, list[_Item]]]:
    """Add up what is counted in one row, and yield the row with it."""
    placed = {item: row_of(item) for item in counted}
    for key, items in grouped((placed[item][0], item) for item in counted).items():
        sharers = [user for item in items if len(users := placed[item][1]) > 1 for user in users]
        size = sum(item.size for item in items if isinstance(item, Range))
        yield _SizeRow(key.labels, size, sharers), items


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


def _by_tensor(types: Mapping[int, str], item: Used) -> _Counted:
    if not item.is_weight:
        return _Key((_description(item), None, None, None, OTHER, False)), ()
    weights, first = item.weights, item.readers[0]
    stated = first.data_key if first.role == "key" else first.name_in_blob
    label = shared_label(weights) or f"({stated or 'unnamed'})"
    # Other uses of one weight are its methods and delegates.
    users = (weights, item.methods, item.delegates)
    sharers = [user for group in users if len(group) > 1 for user in group]
    modules = item.modules
    kind = {0: OTHER, 1: MODULE}.get(len(modules), SHARED)
    shape = None if first.role in COMPANION_ROLES else first.shape
    dtype = types.get(item.id) if isinstance(item, Range) else None
    labels = (label, shared_label(modules) or None, shape, dtype, kind, bool(weights))
    return _Key(labels, item), sharers


def _description(item: Used) -> str:
    return item.description if isinstance(item, Range) else _NOT_LOADED


def _files(items: Sequence[Used]) -> str:
    files = (item.file if isinstance(item, Range) else _NOT_LOADED for item in items)
    return shared_label(list(dict.fromkeys(files)))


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
    if output.is_for_people and "file" in frame and (absent := frame["file"] == _NOT_LOADED).any():
        sizes = frame["bytes"].astype("Int64").mask(absent)
        frame = frame.assign(bytes=sizes, share_pct=frame["share_pct"].mask(absent))
    if output.format == "table":
        optional = frame.columns.intersection(["shared_by", "dtype"])
        frame = frame.drop(columns=[name for name in optional if frame[name].isna().all()])
        if options["by"] == "tensor" and frame["file"].nunique() > 1:
            expendable = ["shared_by", "shape", "module", "share_pct"]
        elif options["by"] == "tensor":
            expendable = ["file", "shared_by", "shape"]
    output.show(frame, expendable)
