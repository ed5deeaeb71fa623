"""Find the stored program to run, write its files, and choose its methods."""

from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa

from etdb.errors import NoDataError, UsageError
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.program.reader import read_program
from etdb.ingest.records.program import Method
from etdb.ingest.rows.artifacts import Model
from etdb.queries.catalog.contents import program as stored_program
from etdb.runner import job
from etdb.runner.options import RunOptions
from etdb.store import names
from etdb.store import schema as s
from etdb.store.blobs import blob_chunks
from etdb.store.rows import Row
from etdb.text.arguments import option


def find_model(connection: sa.Connection, name: str | None, options: RunOptions) -> Model:
    model, named = names.find(connection, name)
    if named is not None:
        raise UsageError(f"name a model, not a run; {option('run')} names the new run")
    if options.run in [row.name for row in names.runs_of(connection, model.id)]:
        raise UsageError(f"model {model.name!r} already has a run called {options.run!r}")
    return Model(model.id, model.name)


def write_program(connection: sa.Connection, model: Model, folder: Path) -> Span:
    program = stored_program(connection, model.name)
    (folder / job.PROGRAM).write_bytes(program)
    query = sa.select(s.data_file.c.blob_id).join(s.artifact)
    blob_ids = connection.scalars(query.where(s.artifact.c.model_id == model.id)).all()
    for number, blob_id in enumerate(blob_ids):
        with (folder / job.DATA_PARTS.replace("*", str(number))).open("wb") as file:
            file.writelines(blob_chunks(connection, blob_id))
    return Span.of_bytes(program)


def choose_methods(
    connection: sa.Connection, model: Model, program: Span, options: RunOptions
) -> dict[Row, Method]:
    """Return the named method, or else every method that has instructions."""
    parsed = {method.name: method for method in read_program(program).methods}
    stored = names.methods_of(connection, model.id, options.method)
    rows = [row for row in stored if row.name in parsed]
    chosen = {r: parsed[r.name] for r in rows if options.method or parsed[r.name].instructions}
    if not chosen:
        raise NoDataError(f"the program of model {model.name!r} has no such method that computes")
    if options.inputs and len(chosen) > 1:
        choices = names.listed([row.name for row in chosen])
        raise UsageError(f"say with {option('method')} which method the inputs are for: {choices}")
    return chosen


def require_weights(connection: sa.Connection, model: Model, methods: Sequence[Row]) -> None:
    """Refuse methods that look up a key which neither the program nor a loaded .ptd has."""
    use = s.byte_use.c
    files = sa.select(s.artifact.c.id).where(s.artifact.c.model_id == model.id)
    present = {None}
    for file in (s.program, s.data_file):
        keys = sa.select(use.data_key).select_from(s.byte_use.join(s.byte_range).join(file))
        present.update(connection.scalars(keys.where(file.c.artifact_id.in_(files))))
    wanted = sa.select(use.data_key, use.weight_name).where(use.byte_range_id.is_(None))
    rows = connection.execute(wanted.where(use.method_id.in_([row.id for row in methods])))
    if lacking := sorted({name or key for key, name in rows if key not in present}):
        raise NoDataError(
            f"model {model.name!r} keeps weights in a .ptd that is not loaded "
            f"({names.listed(lacking)}); load that too"
        )
