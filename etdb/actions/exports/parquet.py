"""A Parquet data set: `TABLE/KEY=VALUE/data.parquet`, with a partition for each run or build."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import sqlalchemy as sa

from etdb.actions.exports import names_in
from etdb.present.exports.parquet_files import write_parquet
from etdb.present.files import make_folder
from etdb.queries import data_set
from etdb.store import names
from etdb.store.tags import Tags


def export(connection: sa.Connection, out: Path, name: str | None) -> list[Path]:
    chosen = names_in(connection, name)
    make_folder(out)
    tags, paths = Tags(connection), []
    for each in chosen:
        model, named_run = names.find(connection, each)
        build = data_set.build_key(connection, model)
        if build is not None:
            tables = data_set.tables_of_build(connection, model, tags.of(model.id, None))
            paths += _write(out, f"build_key={build}", tables)
        for run in [named_run] if named_run else names.runs_of(connection, model.id):
            tables = data_set.tables_of_run(
                connection, model, run, build, tags.of(model.id, run.id)
            )
            paths += _write(out, f"run_key={data_set.run_key(model, run)}", tables)
    return paths


def _write(out: Path, partition: str, tables: Iterable[data_set.Table]) -> list[Path]:
    paths = []
    for table in tables:
        paths.append(out / table.name / partition / "data.parquet")
        batches = filter(None, table.batches)
        first = next(batches, None)
        # A machine that lacks the ETRecord must not erase the operators of one that has it.
        if first or not paths[-1].exists():
            write_parquet(paths[-1], table.columns, chain([first or ()], batches))
    return paths
