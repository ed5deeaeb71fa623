"""One load: read the inputs, write each one's own rows, check that they agree, and link them."""

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.ingest.importers import importers
from etdb.ingest.importers.base import Input, Progress, RunImporter, Target
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.inputs import read_inputs
from etdb.ingest.naming import model_for
from etdb.ingest.reconcile import link
from etdb.ingest.rows.methods import Methods
from etdb.ingest.runs import store_run
from etdb.ingest.structure import store_structure
from etdb.notes import warn
from etdb.results import LoadedFile, LoadResult
from etdb.store import Store
from etdb.store import schema as s
from etdb.store.tags import set_tags
from etdb.text.arguments import option


def load(
    store: Store,
    given: Sequence[object],
    options: LoadOptions,
    progress: Progress,
    answerable: Callable[[sa.Connection, int], tuple[str, ...]],
) -> LoadResult:
    """Load the inputs into one model. `answerable` names the questions that a model can answer."""
    inputs = read_inputs(given, progress)
    for importer in importers().values():
        inputs = importer.apply_options(inputs, options)
    run_inputs = [item for item in inputs if isinstance(item.importer, RunImporter)]
    model_inputs = [item for item in inputs if not isinstance(item.importer, RunImporter)]
    _check_run_options(options, len(run_inputs))

    with store.writing(create=True) as writer:
        model = model_for(writer, inputs, options.model)
        before = _stored_files(writer.connection, model.id, inputs)
        progress("Storing the model")
        target = Target(writer, model, Methods(writer, model.id), options)
        slots_changed = store_structure(target, model_inputs)
        runs = []
        for item in run_inputs:
            progress(f"Storing {item.name}")
            runs.append(store_run(writer, model, item, options))
        progress("Linking")
        link(writer, model, inputs, slots_changed, runs, options.replace)
        set_tags(writer, model.id, [run.id for run in runs], options.tags)
        if options.replace:
            writer.delete_unused_shared_rows()
        known = dict(before & _stored_files(writer.connection, model.id, inputs))
        files = tuple(_describe(item, item.span.sha256 not in known) for item in inputs)
        names = tuple(run.name for run in runs)
        return LoadResult(model.name, files, names, answerable(writer.connection, model.id))


def _describe(item: Input[Any], is_new: bool) -> LoadedFile:
    return LoadedFile(item.name, item.importer.kind, item.importer.describe(item.content), is_new)


def _stored_files(
    connection: sa.Connection, model_id: int, inputs: Sequence[Input[Any]]
) -> set[tuple[str, int]]:
    """Return each file's hash and number of parts: a known .pt2 is new at another stage."""
    query = (
        sa.select(s.artifact.c.sha256, sa.func.count(s.artifact_part.c.id))
        .outerjoin(s.artifact_part)
        .where(s.artifact.c.model_id == model_id)
        .where(s.artifact.c.sha256.in_([item.span.sha256 for item in inputs]))
        .group_by(s.artifact.c.sha256)
    )
    return {(sha256, parts) for sha256, parts in connection.execute(query)}


def _check_run_options(options: LoadOptions, run_count: int) -> None:
    if options.run is not None and run_count > 1:
        raise UsageError(f"{option('run')} names one run, but this load holds {run_count}")
    for name in ("run", "time_unit", "clock_hz"):
        if getattr(options, name) is not None and not run_count:
            warn(f"{option(name)} has no effect: this load holds no run")
