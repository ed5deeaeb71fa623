"""Writing batches of rows as one typed Parquet file."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from etdb.extras import require
from etdb.output.files import make_folder, replacing

pa = require("pyarrow", "parquet")
pq = require("pyarrow.parquet", "parquet")

_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    datetime: pa.timestamp("us", "UTC"),
    dict: pa.map_(pa.string(), pa.string()),
}
_ROWS_IN_A_GROUP = 200_000
_KNOWN = b"etdb.known"


def write_parquet(
    path: Path,
    columns: Mapping[str, type],
    batches: Iterable[Sequence[Sequence[Any]]],
    known: Collection[str],
) -> None:
    """Write one row group at a time, to a hidden temporary file that readers skip."""
    schema = pa.schema((name, _TYPES[kind]) for name, kind in columns.items())
    schema = schema.with_metadata({_KNOWN: ",".join(sorted(known))})
    make_folder(path.parent)
    with (
        replacing(path) as draft,
        draft.open("wb") as file,
        pq.ParquetWriter(file, schema, compression="zstd") as writer,
    ):
        group: list[Any] = []
        for rows in filter(None, batches):
            cells = zip(zip(*rows, strict=True), schema.types, strict=True)
            group.append(pa.record_batch([pa.array(c, kind) for c, kind in cells], schema=schema))
            if sum(map(len, group)) >= _ROWS_IN_A_GROUP:
                writer.write_table(pa.Table.from_batches(group))
                group = []
        if group:
            writer.write_table(pa.Table.from_batches(group))


def known_in(path: Path) -> set[str] | None:
    """Return what the exporting database held, or None if the file is missing or damaged."""
    try:
        with path.open("rb") as file:
            metadata = pq.read_schema(file).metadata or {}
    except (OSError, pa.ArrowException):
        return None
    return set(metadata.get(_KNOWN, b"").decode().split(",")) - {""}
