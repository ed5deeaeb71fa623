"""Store the files that describe a model, and decide which of them fills each of its slots."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from etdb.errors import ConflictError, UsageError
from etdb.ingest.importers import importers
from etdb.ingest.importers.base import Input, ModelImporter, Target
from etdb.ingest.rows.artifacts import (
    Model,
    add_artifact,
    artifacts_of,
    describe_artifact,
    drop_artifact,
    find_artifact,
)
from etdb.ingest.rows.methods import ASSUMED_NAME, drop_unused_methods
from etdb.ingest.rows.slots import Part, Slot
from etdb.ingest.rows.tensors import follow_moved_file
from etdb.store import gaps
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.writer import Writer
from etdb.text.arguments import option


def model_importers() -> dict[str, ModelImporter[Any]]:
    return {kind: each for kind, each in importers().items() if isinstance(each, ModelImporter)}


def store_structure(target: Target, inputs: Sequence[Input[Any]]) -> bool:
    """Write the rows of each input. Return whether any slot changed."""
    writer, model, by_kind = target.writer, target.model, model_importers()
    loading = {item.span.sha256 for item in inputs}
    changed = False
    for item in sorted(inputs, key=lambda item: item.importer.rank):
        importer = by_kind[item.importer.kind]
        is_known = find_artifact(writer.connection, model.id, item.span.sha256) is not None
        parts = [] if is_known and importer.fills_slots_once else importer.parts(target, item)
        for part in parts:
            changed |= _resolve_conflicts(target, item, part, loading)
        artifact_id = add_artifact(writer, model.id, importer.kind, item.span, item.path)
        for part in parts:
            changed |= offer_part(writer, model, importer.kind, artifact_id, part)
        if not is_known:
            importer.write(target, item, artifact_id)
        elif gaps.close(writer, artifact_id):
            importer.fill_gap(target, item, artifact_id)
            changed = True
        follow_moved_file(writer, model.id, item.span)
    if changed:
        _reject_graphs_without_method(target, loading)
        drop_unused_methods(writer, model.id)
    for importer in by_kind.values():
        if changed:
            importer.link(writer, model)
        if changed or any(item.importer is importer for item in inputs):
            importer.refresh(writer, model)
    return changed


def offer_part(writer: Writer, model: Model, file_kind: str, artifact_id: int, part: Part) -> bool:
    """Record a part that has no conflict. Return whether its rows were written.

    They are written unless a format that ranks as well or better fills the slot.
    """
    offers = part.offers(writer.connection, model.id)
    if any(offer.artifact_id == artifact_id for offer in offers):
        return False
    stored = next((offer for offer in offers if offer.is_stored), None)
    takes_over = stored is None or importers()[file_kind].rank < importers()[stored.file_kind].rank
    if takes_over:
        if stored is not None:
            for table, condition in part.slot.rows(stored).items():
                writer.delete(table, condition)
            writer.update(s.artifact_part, stored.id, is_stored=False)
            writer.delete_unused_shared_rows()
        part.write(artifact_id)
    writer.add(
        s.artifact_part,
        artifact_id=artifact_id,
        kind=part.slot.kind,
        method_id=part.method_id,
        name=part.name,
        outline_sha256=part.outline,
        content_sha256=part.content,
        is_stored=takes_over,
    )
    return takes_over


def drop_dependent_files(
    writer: Writer, model: Model, slot: Slot, loading: Collection[str]
) -> None:
    """Drop the files that depend on a slot whose file was replaced, except those being loaded."""
    kinds = [kind for kind, importer in model_importers().items() if slot in importer.depends_on]
    stale = artifacts_of(model.id, *kinds).where(s.artifact.c.sha256.not_in(loading))
    for artifact_id in writer.connection.scalars(stale).all():
        drop_artifact(writer, artifact_id, "it belongs to the old build")


def conflict_advice(can_replace: bool = True) -> str:
    advice = f"Load it under another name with {option('model')}"
    return f"{advice}, or pass {option('replace', True)}" if can_replace else advice


def _resolve_conflicts(target: Target, item: Input[Any], part: Part, loading: set[str]) -> bool:
    """Drop the files that contradict a part, or raise. Return whether any were dropped."""
    writer, model, kind = target.writer, target.model, item.importer.kind
    dropped = False
    while found := part.slot.conflict(writer.connection, model.id, kind, item.span.sha256, part):
        can_replace = found.sha256 not in loading
        if not (target.options.replace and can_replace):
            held = f"{found.what}, from {describe_artifact(writer.connection, found.artifact_id)}"
            advice = conflict_advice(can_replace)
            raise ConflictError(item.name, f"model {model.name!r} already has {held}. {advice}")
        drop_artifact(writer, found.artifact_id, f"{item.name} replaces it")
        drop_dependent_files(writer, model, part.slot, loading)
        dropped = True
    return dropped


def _reject_graphs_without_method(target: Target, loading: set[str]) -> None:
    """Raise for, or drop, a graph of unknown method. Runs last, so file order does not matter."""
    writer, methods = target.writer, target.methods
    while (artifact_id := methods.artifact_without_method()) is not None:
        names = listed([name for name in methods.computing() if name != ASSUMED_NAME])
        cause = f"does not name its method, and model {target.model.name!r} has several: {names}"
        query = sa.select(s.artifact.c.sha256).where(s.artifact.c.id == artifact_id)
        if not target.options.replace or writer.connection.scalar(query) in loading:
            file = describe_artifact(writer.connection, artifact_id)
            raise UsageError(f"{file} {cause}. Load it by itself with {option('method')}")
        drop_artifact(writer, artifact_id, f"it {cause}")
