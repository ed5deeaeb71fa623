"""Merge the files that describe a model. They fill its slots as they would in a load."""

from functools import partial
from pathlib import PureWindowsPath
from typing import Any

import sqlalchemy as sa

from etdb.ingest.link.facts import read_facts
from etdb.ingest.link.model import link_any_run, link_structure
from etdb.ingest.link.structure.pairing import find_disagreement
from etdb.ingest.rows.artifacts import describe_artifact, structure_files
from etdb.ingest.rows.methods import ASSUMED_NAME, Methods, computing_methods, drop_unused_methods
from etdb.ingest.rows.slots import PROGRAM, Part
from etdb.ingest.structure import model_importers, offer_part
from etdb.merge.copying import Copy
from etdb.merge.pair import ADDED, PRESENT, UPDATED, Ids, ModelPair, OtherBuildError, Outcome
from etdb.merge.references import Selection, owned_by
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row

#: The tables that have merge rules of their own, as do those that fill slots.
_BY_RULE = {s.artifact, s.artifact_part, s.method, s.run, s.tag}


def merge_structure(pair: ModelPair) -> list[Outcome]:
    writer, model = pair.writer, pair.ours
    before = stored_parts(writer.connection, model.id)
    methods = Methods(writer, model.id)
    _merge_methods(pair, methods)
    outcomes = _FileMerger(pair).merge()
    if (unnamed := methods.artifact_without_method()) is not None:
        choices = names.listed([name for name in methods.computing() if name != ASSUMED_NAME])
        file = describe_artifact(writer.connection, unnamed)
        raise OtherBuildError(f"{file} does not name its method, and there are several: {choices}")
    if stored_parts(writer.connection, model.id) != before:
        _link(pair)
    drop_unused_methods(writer, model.id)
    if not pair.is_new and any(each.outcome != PRESENT for each in outcomes):
        for importer in model_importers().values():
            importer.refresh(writer, model)
    return outcomes


def stored_parts(connection: sa.Connection, model_id: int) -> set[tuple[Any, ...]]:
    """Return which file fills each slot. All of a model's links follow from this."""
    part = s.artifact_part.c
    query = (
        sa.select(part.kind, s.method.c.name, part.name, s.artifact.c.sha256)
        .select_from(s.artifact_part.join(s.artifact))
        .outerjoin(s.method, s.method.c.id == part.method_id)
        .where(s.artifact.c.model_id == model_id, part.is_stored)
    )
    return set(map(tuple, connection.execute(query)))


def _merge_methods(pair: ModelPair, methods: Methods) -> None:
    theirs = pair.their_rows(s.method.c.model_id, pair.theirs.id)
    assumed = {row.name for row in theirs if row.name_is_assumed}
    named = set(computing_methods(pair.source, pair.theirs.id)) - assumed
    methods.learn(named)
    for row in theirs:
        if row.name_is_assumed and not named:
            pair.method_ids[row.id] = methods.id_of_unnamed()
        else:
            pair.method_ids[row.id] = methods.id_of(row.name, row.name_is_assumed)


class _FileMerger:
    def __init__(self, pair: ModelPair) -> None:
        self._sides = pair
        self._slots = {
            slot.kind: slot for each in model_importers().values() for slot in each.slots
        }
        self._ids: Ids = pair.ids() | {s.artifact: {}}
        self._outcomes: dict[int, str] = {}

    def merge(self) -> list[Outcome]:
        pair = self._sides
        files = {row.id: row for row in structure_files(pair.source, pair.theirs.id)}
        ours = {row.sha256: row.id for row in structure_files(pair.writer.connection, pair.ours.id)}
        once = {kind for kind, each in model_importers().items() if each.fills_slots_once}
        parts: list[Row] = []
        for file in files.values():
            self._outcomes[file.id] = PRESENT if file.sha256 in ours else ADDED
            self._ids[s.artifact][file.id] = ours.get(file.sha256) or self._add(file)
            if file.kind not in once or file.sha256 not in ours:
                parts += pair.their_rows(s.artifact_part.c.artifact_id, file.id)
        # A part that stored no rows has none to copy, so it is offered once its slot is filled.
        for part in sorted(parts, key=lambda part: not part.is_stored):
            self._offer(files[part.artifact_id], part)
        by_rule = _BY_RULE.union(*(slot.tables for slot in self._slots.values()))
        with_parts = {part.artifact_id for part in parts}
        for file in files.values():
            if file.sha256 not in ours:
                skip = by_rule if file.id in with_parts else _BY_RULE
                self._copy(owned_by(s.artifact, file.id, skip))
        if pair.is_new:
            self._copy(owned_by(s.model, pair.theirs.id, by_rule))
        return [
            Outcome(pair.ours.name, "file", _name_of(file), self._outcomes[file.id])
            for file in files.values()
        ]

    def _add(self, file: Row) -> int:
        columns = file._asdict() | {"model_id": self._sides.ours.id}
        return self._sides.writer.add(s.artifact, **columns)

    def _offer(self, file: Row, offer: Row) -> None:
        defined = sa.select(s.named_data.c.name).join(s.data_file)
        defined = defined.where(s.data_file.c.artifact_id == file.id)
        part = Part(
            self._slots[offer.kind],
            offer.outline_sha256,
            offer.content_sha256,
            partial(self._fill, offer),
            self._sides.method_ids.get(offer.method_id),
            offer.name,
            frozenset(self._sides.source.scalars(defined)),
        )
        writer, model = self._sides.writer, self._sides.ours
        if found := part.slot.conflict(writer.connection, model.id, file.kind, file.sha256, part):
            other = describe_artifact(writer.connection, found.artifact_id)
            raise OtherBuildError(f"that one has {found.what}, from {other}")
        offer_part(writer, model, file.kind, self._ids[s.artifact][file.id], part)

    def _fill(self, offer: Row, artifact_id: int) -> None:
        if self._outcomes[offer.artifact_id] == PRESENT:
            self._outcomes[offer.artifact_id] = UPDATED
        if offer.kind == PROGRAM.kind:
            self._fill_program(offer)
        else:
            self._copy(self._slots[offer.kind].rows(offer))

    def _fill_program(self, offer: Row) -> None:
        pair = self._sides
        [program] = pair.their_rows(s.program.c.artifact_id, offer.artifact_id)
        theirs = pair.their_rows(s.method.c.program_id, program.id)
        ours = [pair.method_ids[method.id] for method in theirs]
        for table in (s.instruction, s.delegate):  # These stood in for the program.
            pair.writer.delete(table, table.c.method_id.in_(ours))
        program_id = self._copy(PROGRAM.rows(offer)).new_id(s.program, program.id)
        pair.writer.update_many(s.method, ({"id": id_, "program_id": program_id} for id_ in ours))

    def _copy(self, roots: Selection) -> Copy:
        """Copy rows without their links to other slots, which are derived once all are filled."""
        pair = self._sides
        copy = Copy(pair.source, pair.writer, lambda t, id_: self._ids.get(t, {}).get(id_))
        copy.run(roots, skip=[s.quantization_result])  # That has a rule of its own.
        return copy


def _name_of(file: Row) -> str:
    """Return the file's name. Its path may be from any system; Windows accepts both slashes."""
    return PureWindowsPath(file.path).name if file.path else f"({file.kind})"


def _link(pair: ModelPair) -> None:
    writer, model = pair.writer, pair.ours
    drop_unused_methods(writer, model.id)
    for importer in model_importers().values():
        importer.link(writer, model)
    methods = read_facts(writer.connection, model.id)
    if found := find_disagreement(writer.connection, model.id, methods):
        one, other = (describe_artifact(writer.connection, id_) for id_ in found.artifact_ids)
        raise OtherBuildError(f"{one} is not the same build as {other}: {found.cause}")
    link_structure(writer, model.id, methods)
    for run in names.runs_of(writer.connection, model.id):
        if cause := link_any_run(writer, run, methods):
            raise OtherBuildError(f"it does not fit that one's run {run.name}: {cause}")
