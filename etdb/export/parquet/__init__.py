"""Export a Parquet data set, `TABLE/KEY=VALUE/data.parquet`, partitioned by run or build."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from etdb.export import names_in
from etdb.export.parquet import data_set
from etdb.extras import require
from etdb.notes import warn
from etdb.output.files import make_folder, replacing
from etdb.store import gaps, names
from etdb.store import schema as s
from etdb.store.tags import Tags
from etdb.timing.conditions import has_inferred_phases, run_caveats
from etdb.timing.phases import phases_of

pa = require("pyarrow", "parquet")
pq = require("pyarrow.parquet", "parquet")

_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    datetime: pa.timestamp("us", "UTC"),
    list: pa.list_(pa.string()),
    dict: pa.map_(pa.string(), pa.string()),
}
_ROWS_IN_A_GROUP = 200_000
_KNOWN = b"etdb.known"


def export(connection: sa.Connection, out: Path, name: str | None) -> list[Path]:
    chosen = names_in(connection, name)
    make_folder(out)
    tags, folder = Tags(connection), _Folder(out)
    for each in chosen:
        model, named_run = names.find(connection, each)
        build = data_set.build_key(connection, model)
        of_build = data_set.known_of_build(connection, model)
        if build is not None:
            tables = data_set.tables_of_build(connection, model, tags.of(model.id, None))
            known = of_build | data_set.known_weights(connection, model)
            folder.write("build", build, model.name, known, tables)
        for run in [named_run] if named_run else names.runs_of(connection, model.id):
            key, known = data_set.run_key(model, run), of_build | data_set.known_of_run(run)
            known |= _known_phases(connection, run.id)
            labels = tags.of(model.id, run.id)
            tables = data_set.tables_of_run(connection, model, run, build, labels)
            folder.write("run", key, f"{model.name}@{run.name}", known, tables)
            for caveat in run_caveats(connection, model.name, run):
                warn(caveat)
            gaps.tell_of_comparisons(connection, run.id)
    folder.warn_of_kept()
    return folder.written


def _known_phases(connection: sa.Connection, run_id: int) -> set[str]:
    """Return whether the run has phases, and whether they are more than inferred."""
    if not phases_of(connection, run_id):
        return set()
    query = sa.select(has_inferred_phases()).select_from(s.run).where(s.run.c.id == run_id)
    is_inferred = connection.scalar(query)
    return {"phases"} if is_inferred else {"phases", "stated phases"}


class _Folder:
    """Write partitions, but keep any that were exported from more files, such as an ETRecord."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._kept: list[str] = []
        self.written: list[Path] = []

    def write(
        self,
        kind: str,
        key: str,
        name: str,
        known: set[str],
        tables: Iterable[data_set.DataSetTable],
    ) -> None:
        """Write one partition. `kind` is "build" or "run", which also names its main table."""
        file = Path(f"{kind}_key={key}", "data.parquet")
        if lacking := (_known_in(self._out / kind / file) or set()) - known:
            self._kept.append(f"{name} (with its {' and '.join(sorted(lacking))})")
            return
        for table in tables:
            path = self._out / table.name / file
            batches = filter(None, table.batches)
            first = next(batches, None)
            if first or _known_in(path) is None:  # Another machine may have had logged values.
                _write_file(path, table.columns, chain([first or ()], batches), known)
                self.written.append(path)

    def warn_of_kept(self) -> None:
        if self._kept:
            warn(
                f"{self._out} keeps what was exported with more than this database has: "
                f"{names.listed(self._kept)}. To combine the two, `etdb merge` them and export that"
            )


def _write_file(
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


def _known_in(path: Path) -> set[str] | None:
    """Return what the exporting database held, or None if the file is missing or damaged."""
    try:
        with path.open("rb") as file:
            metadata = pq.read_schema(file).metadata or {}
    except (OSError, pa.ArrowException):
        return None
    return set(metadata.get(_KNOWN, b"").decode().split(",")) - {""}
