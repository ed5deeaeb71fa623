"""The byte ranges of a model's files, each with all that refers to it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.rows import Row


@dataclass(eq=False)
class Range:
    file: str
    size: int
    kind: str
    part: str | None
    uses: list[Row] = field(default_factory=list)

    @property
    def is_weight(self) -> bool:
        """Whether it is one tensor or entry, and not tables or a backend's opaque bytes."""
        return any(use.role != "blob" for use in self.uses)

    @property
    def readers(self) -> list[Row]:
        """The tensors and delegates that use it; failing those, its keys."""
        return [use for use in self.uses if use.role != "key"] or self.uses

    @property
    def delegates(self) -> list[str]:
        return list(
            dict.fromkeys(f"{u.backend} {u.method}#{u.call}" for u in self.uses if u.delegate_id)
        )

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(use.method for use in self.uses if use.method))


def read_ranges(connection: sa.Connection, model_id: int) -> list[Range]:
    ranges = {
        row.id: Range(_file_name(row), row.size_bytes, row.kind, row.part)
        for row in connection.execute(_ranges_of(model_id).order_by(s.byte_range.c.id))
    }
    u = s.byte_use.c
    uses = (
        sa.select(s.byte_use, s.method.c.name.label("method"))
        .add_columns(s.delegate.c.backend, s.delegate.c.position.label("call"))
        .outerjoin(s.method, s.method.c.id == u.method_id)
        .outerjoin(s.delegate, s.delegate.c.id == u.delegate_id)
        .order_by(u.id)
    )
    by_key = defaultdict(list)
    for use in connection.execute(uses.where(u.byte_range_id.in_(_range_ids(model_id)))):
        ranges[use.byte_range_id].uses.append(use)
        by_key[use.data_key].append(ranges[use.byte_range_id])
    lookups = uses.where(u.byte_range_id.is_(None), s.method.c.model_id == model_id)
    for use in connection.execute(lookups):
        for found in by_key[use.data_key] if use.data_key else ():
            found.uses.append(use)
    return list(ranges.values())


def _ranges_of(model_id: int) -> sa.Select[Any]:
    r, a = s.byte_range.c, s.artifact.c
    file_id = sa.func.coalesce(s.program.c.artifact_id, s.data_file.c.artifact_id)
    return (
        sa.select(s.byte_range, a.path, a.kind.label("file_kind"))
        .select_from(s.byte_range)
        .outerjoin(s.program, s.program.c.id == r.program_id)
        .outerjoin(s.data_file, s.data_file.c.id == r.data_file_id)
        .join(s.artifact, a.id == file_id)
        .where(a.model_id == model_id)
    )


def _range_ids(model_id: int) -> sa.Select[int]:
    return _ranges_of(model_id).with_only_columns(s.byte_range.c.id).correlate(None)


def _file_name(row: Row) -> str:
    """The database may have been made on another system, with the other separator."""
    return str(row.path or f"({row.file_kind})").replace("\\", "/").rpartition("/")[2]
