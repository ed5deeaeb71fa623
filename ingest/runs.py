"""Store a run of any format: its row, its name and its units. Its importer writes the rest."""

from typing import Any

import sqlalchemy as sa
from msgspec import Struct

from etdb.errors import ConflictError
from etdb.ingest.importers.base import Input, RunImporter
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.link.runs.phases.stated import state_phases
from etdb.ingest.naming import as_name, free_name
from etdb.ingest.rows.artifacts import Model, add_artifact, drop_run
from etdb.store import gaps
from etdb.store import schema as s
from etdb.store.samples import Samples
from etdb.store.writer import Writer
from etdb.text.arguments import option


class StoredRun(Struct, frozen=True):
    id: int
    artifact_id: int
    name: str
    file: str
    needs_linking: bool
    stated_methods: tuple[str, ...]
    samples: dict[int, Samples] | None = None  # If they were written just now.


def run_holding(connection: sa.Connection, model_id: int, sha256: str) -> int | None:
    """Return the id of the run that a stored file is part of."""
    a = s.artifact.c
    query = sa.select(a.run_id).where(a.model_id == model_id, a.sha256 == sha256)
    run_id: int | None = connection.scalar(query)
    return run_id


def store_run(writer: Writer, model: Model, item: Input[Any], options: LoadOptions) -> StoredRun:
    """Write a run's rows. If the model holds it already, change only what the options say."""
    importer, sha256 = item.importer, item.span.sha256
    assert isinstance(importer, RunImporter)
    wanted = options.run or as_name(item.stem or "run")
    # Only the runs that matter, or a load of many would read all the earlier ones for each.
    holder = run_holding(writer.connection, model.id, sha256)
    matters = (s.run.c.id == holder) | (sa.func.substr(s.run.c.name, 1, len(wanted)) == wanted)
    query = sa.select(s.run).where(s.run.c.model_id == model.id, matters)
    runs = writer.connection.execute(query).all()
    known = next((run for run in runs if run.id == holder), None)
    others = {run.name: run.id for run in runs if run is not known}
    if options.run in others:
        if not options.replace:
            raise ConflictError(
                item.name,
                f"model {model.name!r} already has a different run called {options.run!r}. "
                f"Choose another name with {option('run')}, or pass {option('replace', True)}",
            )
        drop_run(writer, others[options.run], f"{item.name} takes its name")
    units = importer.units(item, options, known)
    if known is None:
        name = options.run or free_name(wanted, others, sha256)
        columns = {"time_unit": "ns", "time_unit_is_assumed": True} | units
        columns["is_estimated"] = importer.is_estimated
        run_id = writer.add(s.run, model_id=model.id, name=name, sha256=sha256, **columns)
    else:
        name, run_id = options.run or known.name, known.id
        writer.update(s.run, run_id, name=name, **units)
    artifact_id = add_artifact(writer, model.id, importer.kind, item.span, item.path, run_id)
    if known is None:
        samples = importer.write(writer, item, run_id, artifact_id)
        state_phases(writer, run_id, options.prompt_tokens, options.calls)
        return StoredRun(run_id, artifact_id, name, item.name, True, options.methods, samples)
    if changed := gaps.close(writer, artifact_id) == gaps.STEPS:
        importer.fill_gap(writer, item, run_id, artifact_id)
    changed |= importer.update(writer, item, run_id, artifact_id) or bool(options.methods)
    changed |= state_phases(writer, run_id, options.prompt_tokens, options.calls)
    changed |= any(getattr(known, column) != value for column, value in units.items())
    return StoredRun(run_id, artifact_id, name, item.name, changed, options.methods)
