"""One load: read the inputs, write each one's own rows, check that they agree, and link them."""

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.ingest.decoding.ahead import working_ahead
from etdb.ingest.importers import importers
from etdb.ingest.importers.base import Input, Progress, RunImporter, Target
from etdb.ingest.importers.failure_log import FAILURE_LOG
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.inputs import read_inputs
from etdb.ingest.link.runs.phases import relink_phases
from etdb.ingest.link.runs.phases.stated import state_phases
from etdb.ingest.llm_runs import RunPlan, describe_phases, find_dump, is_log
from etdb.ingest.naming import model_for
from etdb.ingest.reconcile import link
from etdb.ingest.rows.artifacts import Model
from etdb.ingest.rows.methods import Methods
from etdb.ingest.runs import store_run
from etdb.ingest.structure import store_structure
from etdb.notes import warn
from etdb.results import LoadedFile, LoadResult
from etdb.store import Store, names
from etdb.store import schema as s
from etdb.store.tags import set_tags
from etdb.text.arguments import option

Answerable = Callable[[sa.Connection, int], tuple[str, ...]]


@working_ahead()
def load(
    store: Store,
    given: Sequence[object],
    options: LoadOptions,
    progress: Progress,
    answerable: Answerable,
) -> LoadResult:
    """Load the inputs into one model. `answerable` names the questions that a model can answer."""
    if options.prompt_tokens and not given:
        return _divide_stored_run(store, options, answerable)
    inputs = read_inputs(given, progress)
    for importer in importers().values():
        inputs = importer.apply_options(inputs, options)
    run_inputs = [item for item in inputs if isinstance(item.importer, RunImporter)]
    model_inputs = [item for item in inputs if not isinstance(item.importer, RunImporter)]
    failure_logs = [item for item in run_inputs if item.importer.kind == FAILURE_LOG]
    run_inputs = [item for item in run_inputs if item not in failure_logs]
    _check_run_options(options, run_inputs or failure_logs)

    with store.writing(create=True) as writer:
        model = model_for(writer, inputs, options.model)
        before = _stored_files(writer.connection, model.id, inputs)
        progress("Storing the model")
        target = Target(writer, model, Methods(writer, model.id), options)
        slots_changed = store_structure(target, model_inputs)
        plan = RunPlan(writer, model, run_inputs, options)
        runs = []
        for item, own_options in plan.to_store():
            progress(f"Storing {item.name}")
            runs.append(store_run(writer, model, item, own_options))
        failed = []
        if failure_logs:
            from etdb.ingest.failed_runs import store_failure_logs

            failed = store_failure_logs(writer, model, failure_logs, options, bool(runs))
        progress("Linking")
        link(writer, model, inputs, slots_changed, runs + failed, options.replace)
        run_ids = plan.join_logs(runs, slots_changed) + [run.id for run in failed]
        set_tags(writer, model.id, run_ids, options.tags)
        if options.replace:
            writer.delete_unused_shared_rows()
        known = dict(before & _stored_files(writer.connection, model.id, inputs))
        files = tuple(_describe(item, item.span.sha256 not in known) for item in inputs)
        return _result(writer.connection, model, files, run_ids, answerable)


def _divide_stored_run(store: Store, options: LoadOptions, answerable: Answerable) -> LoadResult:
    """Give a stored run the lengths of its prompts, which needs none of its files."""
    with store.writing() as writer:
        model, run = find_dump(writer.connection, options)
        state_phases(writer, run.id, options.prompt_tokens, ())
        relink_phases(writer, run)
        set_tags(writer, model.id, [run.id], options.tags)
        return _result(writer.connection, model, (), [run.id], answerable)


def _result(
    connection: sa.Connection,
    model: Model,
    files: tuple[LoadedFile, ...],
    run_ids: Sequence[int],
    answerable: Answerable,
) -> LoadResult:
    stored = {run.id: run for run in names.runs_of(connection, model.id, run_ids)}
    runs = [stored[run_id] for run_id in run_ids]
    phases = tuple(filter(None, (describe_phases(connection, model, run) for run in runs)))
    answers = answerable(connection, model.id)
    return LoadResult(model.name, files, tuple(run.name for run in runs), answers, phases)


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


def _check_run_options(options: LoadOptions, runs: Sequence[Input[Any]]) -> None:
    recordings = [item for item in runs if not is_log(item) and item.importer.kind != FAILURE_LOG]
    if options.run is not None and (count := len(recordings or runs)) > 1:
        raise UsageError(f"{option('run')} names one run, but this load holds {count}")
    if options.run is not None and not runs:
        warn(f"{option('run')} has no effect: this load holds no run")
    for name in ("time_unit", "clock_hz", "prompt_tokens"):
        if getattr(options, name) and not recordings:
            held = "no dump" if runs else "no run"
            warn(f"{option(name)} has no effect: this load holds {held}")
