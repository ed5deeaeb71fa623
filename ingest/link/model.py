"""The entry points of the link step: one for a model's structure, and one for a run."""

from collections.abc import Sequence

import sqlalchemy as sa

from etdb.ingest.link.derived import derive_model
from etdb.ingest.link.facts import MethodFacts
from etdb.ingest.link.quantizers import link_quantizers
from etdb.ingest.link.runs.events import link_run
from etdb.ingest.link.runs.logged import link_logged
from etdb.ingest.link.runs.phases import link_phases
from etdb.ingest.link.runs.summary import write_summary
from etdb.ingest.link.structure.instructions import link_instructions
from etdb.ingest.link.structure.origins import link_origins
from etdb.ingest.link.structure.weights import link_weights
from etdb.ingest.link.work import link_run_work
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.samples import Samples
from etdb.store.snapshots import has_snapshots
from etdb.store.writer import Writer


def link_structure(writer: Writer, model_id: int, methods: Sequence[MethodFacts]) -> None:
    """Link a model's graphs, program and weights. `find_disagreement` must have passed them."""
    for method in methods:
        link_instructions(writer, method)
        link_quantizers(writer, method.id)
        link_origins(writer, method.id)
    link_weights(writer, model_id, methods)
    derive_model(writer, model_id)


def link_any_run(
    writer: Writer,
    run: Row,
    methods: Sequence[MethodFacts],
    stated_methods: tuple[str, ...] = (),
    samples: dict[int, Samples] | None = None,
) -> str | None:
    """Write a run's links and summary. Return why the run does not fit the model, or None.

    `stated_methods` are the methods that the user named. Pass `samples` to avoid rereading them.
    """
    if has_snapshots(writer.connection, run):
        return None
    has_events = sa.select(sa.exists().where(s.event.c.run_id == run.id))
    if not run.is_estimated and not writer.connection.scalar(has_events):
        if writer.connection.scalar(sa.select(sa.exists().where(s.run_failure.c.run_id == run.id))):
            from etdb.ingest.link.runs.failures import link_failures

            link_failures(writer, run.id, methods)
            return None
        link_phases(writer, run.id)  # It is a runner's log, or only its outputs were recorded.
        link_logged(writer, run, methods)
        return None
    if run.is_estimated:
        from etdb.ingest.link.runs.estimates import link_estimate

        mismatch = link_estimate(writer, run, methods)
    else:
        mismatch = link_run(writer, run, methods, stated_methods)
    if mismatch is None:
        link_phases(writer, run.id, samples)
        write_summary(writer, run, samples)
        link_logged(writer, run, methods)
        link_run_work(writer, run.id)
    return mismatch
