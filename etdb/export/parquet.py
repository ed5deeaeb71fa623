"""Export a Parquet data set, `TABLE/KEY=VALUE/data.parquet`, partitioned by run or build."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import sqlalchemy as sa

from etdb.export import names_in
from etdb.export.parquet_files import known_in, write_parquet
from etdb.notes import warn
from etdb.output.files import make_folder
from etdb.queries.catalog import data_set
from etdb.store import names
from etdb.store.tags import Tags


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
            folder.write("build", build, model.name, of_build, tables)
        for run in [named_run] if named_run else names.runs_of(connection, model.id):
            key, known = data_set.run_key(model, run), of_build | data_set.known_of_run(run)
            labels = tags.of(model.id, run.id)
            tables = data_set.tables_of_run(connection, model, run, build, labels)
            folder.write("run", key, f"{model.name}@{run.name}", known, tables)
    folder.warn_of_kept()
    return folder.written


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
        if lacking := (known_in(self._out / kind / file) or set()) - known:
            self._kept.append(f"{name} (with its {' and '.join(sorted(lacking))})")
            return
        for table in tables:
            path = self._out / table.name / file
            batches = filter(None, table.batches)
            first = next(batches, None)
            if first or known_in(path) is None:  # Another machine may have had logged values.
                write_parquet(path, table.columns, chain([first or ()], batches), known)
                self.written.append(path)

    def warn_of_kept(self) -> None:
        if self._kept:
            warn(
                f"{self._out} keeps what was exported with more than this database has: "
                f"{names.listed(self._kept)}. To combine the two, `etdb merge` them and export that"
            )
