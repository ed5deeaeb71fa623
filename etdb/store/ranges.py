"""Read the byte ranges of a model's .pte and .ptd files, each with its uses."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import sqlalchemy as sa

from etdb.store.labels import module_label
from etdb.store.rows import Row, grouped, quick_rows


class Used:
    """Bytes that a program uses, with the names that their uses give them.

    The names are kept once they are asked for, so all the uses must be added first.
    """

    def __init__(self, uses: Sequence[Row] = ()) -> None:
        self.uses = list(uses)

    @property
    def is_weight(self) -> bool:
        """Whether it is one tensor or entry, and not tables or a backend's opaque bytes."""
        return any(use.role != "blob" for use in self.uses)

    @cached_property
    def readers(self) -> list[Row]:
        """The tensors and delegates that use it, or its keys if there are none."""
        return [use for use in self.uses if use.role != "key"] or self.uses

    @cached_property
    def weights(self) -> list[str]:
        return list(dict.fromkeys(use.weight_name for use in self.readers if use.weight_name))

    @cached_property
    def modules(self) -> list[str]:
        paths = (use.module for use in self.readers if use.module is not None)
        return list(dict.fromkeys(map(module_label, paths)))

    @cached_property
    def delegates(self) -> list[str]:
        return list(
            dict.fromkeys(f"{u.backend} {u.method}#{u.call}" for u in self.uses if u.delegate_id)
        )

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(use.method for use in self.uses if use.method))


class Range(Used):
    def __init__(self, row: Row) -> None:
        super().__init__()
        self.id: int = row.id
        #: Its file's bytes, and where it begins in them.
        self.blob_id: int = row.blob_id
        self.offset: int = row.offset_bytes
        self.size: int = row.size_bytes
        self.kind: str = row.kind
        self.part: str | None = row.part
        #: Its row of `size --by module`; None until the model is linked.
        self.owner: str | None = row.owner_name
        self.owner_kind: str | None = row.owner_kind
        self._path: str = row.path or f"({row.file_kind})"

    @property
    def file(self) -> str:
        """The file's name. Its path may be from a system with the other separator."""
        return self._path.replace("\\", "/").rpartition("/")[2]

    @property
    def description(self) -> str:
        """A label for bytes that belong to no known tensor or module."""
        if any(use.role not in ("blob", "key") for use in self.uses):
            return "(unnamed weights)"
        if self.kind == "delegate":
            return f"({self.uses[0].backend} {self.part or 'blobs'})"
        return f"({self.kind})"


# Every load of a program runs these, and text takes far less time to compile than Core does.
_RANGES = """
SELECT r.id, file.blob_id, r.offset_bytes, r.size_bytes, r.kind, r.part, r.owner_name, r.owner_kind,
    artifact.path, artifact.kind AS file_kind
FROM artifact JOIN {table} AS file ON file.artifact_id = artifact.id
JOIN byte_range AS r ON r.{table}_id = file.id
WHERE artifact.model_id = :model
"""
_ALL_RANGES = " UNION ALL ".join(_RANGES.format(table=t) for t in ("program", "data_file"))
_USES = """
SELECT u.byte_range_id, u.data_key, u.delegate_id, u.role, u.shape, u.weight_name, u.module,
    u.sha256, u.name_in_blob, method.name AS method, delegate.backend, delegate.position AS call
FROM byte_use AS u
LEFT JOIN method ON method.id = u.method_id
LEFT JOIN delegate ON delegate.id = u.delegate_id
WHERE {} ORDER BY u.id
"""
_DIRECT = _USES.format(f"u.byte_range_id IN (SELECT id FROM ({_ALL_RANGES}) AS ranges)")
_BY_KEY = _USES.format(
    "u.byte_range_id IS NULL AND u.method_id IN (SELECT id FROM method WHERE model_id = :model)"
)


def read_ranges(connection: sa.Connection, model_id: int) -> list[Range]:
    """Return the ranges in file order, with the uses that point at them or look up their keys."""

    def rows(query: str) -> list[Row]:
        return quick_rows(connection, sa.text(query).bindparams(model=model_id))

    ranges = {row.id: Range(row) for row in rows(f"{_ALL_RANGES} ORDER BY 1")}
    by_key = defaultdict(list)
    for use in rows(_DIRECT):
        ranges[use.byte_range_id].uses.append(use)
        by_key[use.data_key].append(ranges[use.byte_range_id])
    for use in rows(_BY_KEY):
        for found in by_key[use.data_key] if use.data_key else ():
            found.uses.append(use)
    return list(ranges.values())


def read_missing(connection: sa.Connection, model_id: int, ranges: Sequence[Range]) -> list[Used]:
    """Return the weights that the program looks up by key, and that none of `ranges` holds."""
    held = {use.data_key for item in ranges for use in item.uses}
    uses = quick_rows(connection, sa.text(_BY_KEY).bindparams(model=model_id))
    by_key = grouped((use.data_key, use) for use in uses if use.data_key)
    return [Used(own) for key, own in by_key.items() if key not in held]
