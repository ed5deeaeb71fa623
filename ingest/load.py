"""One load: decode the inputs, write each one's own rows, check that they agree, and link them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.ingest import identity, report, structure
from etdb.ingest.importers.etdump.debug_buffers import with_buffers
from etdb.ingest.inputs import Input, Progress, at_stage, read_inputs
from etdb.ingest.reconcile import link
from etdb.ingest.request import Request
from etdb.ingest.rows import tags
from etdb.ingest.runs import store_run
from etdb.notes import warn
from etdb.results import LoadResult
from etdb.store import Store
from etdb.store import schema as s


def load(
    store: Store,
    given: Sequence[object],
    request: Request,
    progress: Progress,
    answerable: Callable[[sa.Connection, int], tuple[str, ...]],
) -> LoadResult:
    """`answerable` names the questions that a model can answer, given its id."""
    inputs = with_buffers(read_inputs(given, progress), request.debug_buffer)
    if request.stage is not None:
        inputs = at_stage(inputs, request.stage)
    dumps = [item for item in inputs if item.is_run]
    others = [item for item in inputs if item not in dumps]
    _check_options(request, len(dumps))

    with store.writing(create=True) as writer:
        model = identity.model_for(writer, inputs, request)
        before = _holdings(writer.connection, model.id, inputs)
        progress("Storing the model")
        reshaped = structure.store_structure(writer, model, others, request)
        runs = []
        for item in dumps:
            progress(f"Storing {item.name}")
            runs.append(store_run(writer, model, item, request))
        progress("Linking")
        link(writer, model, inputs, reshaped, runs, request.replace)
        tags.set_tags(writer, model.id, [run.id for run in runs], request.tags)
        if request.replace:
            writer.delete_unused_shared_rows()
        known = {sha256 for sha256, _ in before & _holdings(writer.connection, model.id, inputs)}
        return report.describe(model, inputs, known, runs, answerable(writer.connection, model.id))


def _holdings(
    connection: sa.Connection, model_id: int, inputs: Sequence[Input]
) -> set[tuple[str, int]]:
    """Each file's hash and how many places it fills: a known .pt2 is new at another stage."""
    query = (
        sa.select(s.artifact.c.sha256, sa.func.count(s.artifact_part.c.id))
        .outerjoin(s.artifact_part)
        .where(s.artifact.c.model_id == model_id)
        .where(s.artifact.c.sha256.in_([item.span.sha256 for item in inputs]))
        .group_by(s.artifact.c.sha256)
    )
    return {(sha256, places) for sha256, places in connection.execute(query)}


def _check_options(request: Request, dump_count: int) -> None:
    if request.run is not None and dump_count > 1:
        raise UsageError(f"--run names one run, but this load holds {dump_count}")
    for_runs = {
        "--run": request.run,
        "--time-unit": request.time_unit,
        "--clock-hz": request.clock_hz,
    }
    for option, value in for_runs.items():
        if value is not None and not dump_count:
            warn(f"{option} has no effect: this load holds no run")
