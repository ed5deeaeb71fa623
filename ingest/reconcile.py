"""Check that a model's files belong together, and link whatever a load has changed."""

from collections.abc import Sequence
from typing import Any

from etdb.errors import MismatchError
from etdb.ingest.importers.base import Input
from etdb.ingest.link.facts import MethodFacts, read_facts
from etdb.ingest.link.model import link_any_run, link_structure
from etdb.ingest.link.structure.pairing import find_disagreement
from etdb.ingest.rows.artifacts import (
    Model,
    describe_artifact,
    drop_artifact,
    drop_run,
    structure_files,
)
from etdb.ingest.rows.methods import drop_unused_methods
from etdb.ingest.rows.slots import GRAPH
from etdb.ingest.runs import StoredRun
from etdb.ingest.structure import conflict_advice, drop_dependent_files
from etdb.notes import note
from etdb.store import names
from etdb.store.writer import Writer


def link(
    writer: Writer,
    model: Model,
    inputs: Sequence[Input[Any]],
    slots_changed: bool,
    runs: Sequence[StoredRun],
    replace: bool,
) -> None:
    """Link the whole model again if any slot changed, or else only the `runs` that need it."""
    loaded = {run.id: run for run in runs}
    if not slots_changed and not any(run.needs_linking for run in runs):
        return
    ids = {row.sha256: row.id for row in structure_files(writer.connection, model.id)}
    files = {ids[item.span.sha256]: item.name for item in inputs if item.span.sha256 in ids}
    if slots_changed:
        methods = _reconcile(writer, model, files, {item.span.sha256 for item in inputs}, replace)
        if replace:
            _note_kept_files(writer, model, files)
        link_structure(writer, model.id, methods)
    else:
        methods = read_facts(writer.connection, model.id)

    only = None if slots_changed else [run.id for run in runs if run.needs_linking]
    for run in names.runs_of(writer.connection, model.id, only):
        given = loaded.get(run.id)
        stated, samples = (given.stated_methods, given.samples) if given else ((), None)
        mismatch = link_any_run(writer, run, methods, stated, samples)
        if mismatch is None:
            continue
        if given is not None:
            what = "an estimate" if run.is_estimated else "a recording"
            raise MismatchError(given.file, f"not {what} of model {model.name!r}: {mismatch}")
        if replace:
            drop_run(writer, run.id, "it does not fit the new build")
        else:
            cause = f"it does not fit the run {model.name}@{run.name}: {mismatch}"
            raise MismatchError(next(iter(files.values())), f"{cause}. {conflict_advice()}")


def _note_kept_files(writer: Writer, model: Model, files: dict[int, str]) -> None:
    """Note which old files stay: their weights were not compared, so they may be stale."""
    for file in structure_files(writer.connection, model.id):
        if file.id not in files:
            kept = describe_artifact(writer.connection, file.id)
            note(f"kept {kept}: it agrees with the new files, though weights are not compared")


def _reconcile(
    writer: Writer, model: Model, files: dict[int, str], loading: set[str], replace: bool
) -> list[MethodFacts]:
    """Return the model's methods once its graphs and program agree. `files` are being loaded."""
    while True:
        methods = read_facts(writer.connection, model.id)
        found = find_disagreement(writer.connection, model.id, methods)
        if found is None:
            return methods
        old, new = sorted(found.artifact_ids, key=lambda artifact: (artifact in files, artifact))
        if not replace or old in files:
            other = files.get(old) or describe_artifact(writer.connection, old)
            cause = f"not the same build as {other}: {found.cause}"
            raise MismatchError(
                files[new], cause if old in files else f"{cause}. {conflict_advice()}"
            )
        drop_artifact(writer, old, f"it is not the same build as {files[new]}")
        drop_dependent_files(writer, model, GRAPH, loading)
        drop_unused_methods(writer, model.id)
