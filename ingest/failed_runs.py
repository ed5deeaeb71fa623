"""Store a failed run: from a log that a load was given, or from what `etdb run` saw."""

import uuid
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.base import Input
from etdb.ingest.importers.failure_log import FailureLogImporter
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.reconcile import link
from etdb.ingest.records.failures import Failure
from etdb.ingest.rows.artifacts import Model
from etdb.ingest.runs import StoredRun, store_run
from etdb.store.tags import set_tags
from etdb.store.writer import Writer


def store_failed_run(
    writer: Writer,
    model: Model,
    failures: Sequence[Failure],
    options: LoadOptions,
    method: str | None = None,
) -> StoredRun:
    """Store and link a new run with these failures. `method` is the one that was called."""
    content = [replace(each, logged_method=each.logged_method or method) for each in failures]
    span = Span.of_bytes(uuid.uuid4().bytes)
    item = Input("the runtime's messages", "failed", None, span, FailureLogImporter(), content)
    run = store_run(writer, model, item, options)
    link(writer, model, [item], slots_changed=False, runs=[run], replace=False)
    set_tags(writer, model.id, [run.id], options.tags)
    return run


def store_failure_logs(
    writer: Writer,
    model: Model,
    logs: Sequence[Input[Any]],
    options: LoadOptions,
    has_other_runs: bool,
) -> list[StoredRun]:
    """Store each log's failures. Beside the load's other runs, they are named `NAME-failed`."""
    if has_other_runs:
        logs = [replace(log, stem=f"{options.run or log.stem or 'run'}-failed") for log in logs]
    own = LoadOptions(run=None if has_other_runs else options.run, replace=options.replace)
    return [store_run(writer, model, log, own) for log in logs]
