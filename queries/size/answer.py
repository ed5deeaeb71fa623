"""Where do the bytes of a model's .pte and .ptd files go?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.queries.frames import frame
from etdb.queries.size import SIZE_BY
from etdb.queries.size.ranges import Range, read_ranges
from etdb.queries.size.totals import file_bytes, missing_weights
from etdb.store import names
from etdb.store import schema as s
from etdb.text.numbers import counted
from etdb.timing.groups import module_label

_NAMES_IN_A_LABEL = 2


class Place(NamedTuple):
    """The row that a range is counted in."""

    labels: tuple[str | None, ...]
    #: What shares the range, if several things of the row's own sort do.
    sharers: Sequence[str] = ()
    #: Set if the range is a row by itself, though another may have the same labels.
    alone: Range | None = None


def size(connection: sa.Connection, name: str | None, by: str) -> pd.DataFrame:
    require_choice("by", by, SIZE_BY)
    model, _ = names.find(connection, name)
    if by == "kernel":
        return _kernels(connection, model.id, model.name)
    ranges = read_ranges(connection, model.id)
    if not ranges:
        raise UsageError(f"model {model.name!r} has no program; load its .pte")
    if total_bytes(connection, model.id) is None:
        warn(f"model {model.name!r} has no program, so this is the size of its .ptd alone")
    if by in ("tensor", "module"):
        _say_what_is_named(ranges)
    return _table(ranges, *_GROUPINGS[by])


def total_bytes(connection: sa.Connection, model_id: int) -> int | None:
    """The size of the program and of its .ptd files. None if the model has no program."""
    if missing := missing_weights(connection, [model_id])[model_id]:
        model = connection.scalar(sa.select(s.model.c.name).where(s.model.c.id == model_id))
        warn(
            f"the size of {model!r} leaves out {counted(missing, 'weight')} "
            "that its program reads from a .ptd; load that file"
        )
    return file_bytes(connection, [model_id]).get(model_id)


def _kernels(connection: sa.Connection, model_id: int, model: str) -> pd.DataFrame:
    program_id = connection.scalar(
        sa.select(s.program.c.id).where(s.program.c.model_id == model_id)
    )
    if program_id is None:
        raise UsageError(f"model {model!r} has no program; load its .pte")
    i, calls = s.instruction.c, sa.func.count()
    query = sa.select(i.kernel, calls).where(i.program_id == program_id, i.kernel.is_not(None))
    rows = connection.execute(query.group_by(i.kernel).order_by(calls.desc(), i.kernel)).all()
    if rows:
        note(f"EXECUTORCH_SELECT_OPS_LIST={','.join(sorted(row.kernel for row in rows))}")
    return frame(rows, {"kernel": str, "calls": int})


def _table(
    ranges: Sequence[Range], headings: Sequence[str], place_of: Callable[[Range], Place]
) -> pd.DataFrame:
    sizes: dict[Place, int] = defaultdict(int)
    sharers: dict[Place, list[str]] = defaultdict(list)
    for item in ranges:
        place = place_of(item)
        row = place._replace(sharers=())
        sizes[row] += item.size
        sharers[row] += place.sharers if len(place.sharers) > 1 else ()
    whole = sum(sizes.values())
    rows = [
        (*row.labels, size, 100 * size / whole, ", ".join(_unique(sharers[row])) or None)
        for row, size in sorted(sizes.items(), key=lambda item: (-item[1], str(item[0].labels)))
    ]
    figures = {"bytes": int, "share_pct": float, "shared_by": str}
    return frame(rows, dict.fromkeys(headings, str) | figures)


def _say_what_is_named(ranges: Sequence[Range]) -> None:
    if unnamed := sum(item.size for item in ranges if item.is_weight and not _weights(item)):
        note(
            f"the loaded files do not name {unnamed:,} bytes of weights and named data; "
            "most names come from the ETRecord"
        )


def _unique(labels: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(labels))


def _together(labels: Sequence[str]) -> str:
    more = len(labels) - _NAMES_IN_A_LABEL
    return " + ".join([*labels[:_NAMES_IN_A_LABEL], *[f"{more} more"] * (more > 0)])


def _weights(item: Range) -> list[str]:
    return _unique(use.weight_name for use in item.readers if use.weight_name)


def _modules(item: Range) -> list[str]:
    return _unique(module_label(use.module) for use in item.readers if use.module is not None)


def _remainder(item: Range) -> str:
    """The label of bytes that belong to no tensor or module that is known."""
    if any(use.role not in ("blob", "key") for use in item.uses):
        return "(unnamed weights)"
    if item.kind == "delegate":
        return f"({item.uses[0].backend} {item.part or 'blobs'})"
    return f"({item.kind})"


def _by_section(item: Range) -> Place:
    if item.kind != "delegate":
        return Place((item.file, item.kind, None), item.methods)
    name = f"{_together(item.delegates)} {item.part or ''}".rstrip()
    return Place((item.file, item.kind, name), item.delegates)


def _by_tensor(item: Range) -> Place:
    if not item.is_weight:
        return Place((_remainder(item), None, None))
    weights, first = _weights(item), item.readers[0]
    label = _together(weights) or f"({first.data_key if first.role == 'key' else 'unnamed'})"
    # Other uses of one weight are its methods and delegates.
    users = (weights, item.methods, item.delegates)
    sharers = [user for group in users if len(group) > 1 for user in group]
    shape = None if first.role == "scales" else first.shape
    return Place((label, _together(_modules(item)) or None, shape), sharers, item)


def _by_module(item: Range) -> Place:
    modules = _modules(item)
    return Place((_together(modules) or _remainder(item),), modules)


def _by_delegate(item: Range) -> Place:
    if item.delegates:
        return Place((_together(item.delegates),), item.delegates)
    return Place((f"({item.kind})",))


_GROUPINGS: dict[str, tuple[Sequence[str], Callable[[Range], Place]]] = {
    "section": (("file", "section", "name"), _by_section),
    "tensor": (("tensor", "module", "shape"), _by_tensor),
    "module": (("module",), _by_module),
    "delegate": (("delegate",), _by_delegate),
}
