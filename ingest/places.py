"""A model has one program, one set of tests and of maps, and one graph a method and stage.

It may have several files of data, so long as no two define the same name.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import sqlalchemy as sa
from msgspec import Struct

from etdb.errors import ConflictError
from etdb.ingest.identity import Model, artifact_for, describe_artifact
from etdb.ingest.importers.partition_log.rows import drop_old_logs
from etdb.ingest.importers.tosa.stages import drop_old_tosa_files
from etdb.ingest.inputs import Input
from etdb.ingest.rows.remove import drop_artifact
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Writer

#: Where files of two kinds fill one place, the rows come from the kind that is listed first.
PREFERENCE = ("pte", "bundle", "ptd", "live_etrecord", "etrecord", "live", "pt2", "tosa")

#: For each kind of place, the tables whose rows fill it, together with all that those own.
PLACE_TABLES = {
    "program": (s.program, s.stage),  # With the graphs in its delegates.
    "tests": (s.test_case, s.attachment),
    "cases": (s.test_case,),
    "maps": (s.mapped_instruction,),
    "graph": (s.stage,),
    "data": (s.data_file, s.tensor),
}


class Part(Struct, frozen=True):
    """What an input has to offer for one place."""

    kind: str
    outline: str
    content: str
    write: Callable[[int], object]  # Takes the artifact's id.
    method_id: int | None = None
    name: str | None = None
    defines: frozenset[str] = frozenset()  # The names in a file of data.


class Places:
    """Fills a model's places, and settles what happens when one is filled already."""

    def __init__(self, writer: Writer, model: Model, inputs: Sequence[Input], replace: bool):
        self._writer = writer
        self._model = model
        self._loading = {item.span.sha256 for item in inputs}
        self._replace = replace
        self.changed = False

    def fill(self, item: Input, parts: Sequence[Part]) -> None:
        for part in parts:
            self._clear_conflicts(item, part)
        artifact_id = artifact_for(self._writer, self._model, item)
        for part in parts:
            self.offer(item.kind, artifact_id, part)

    def _holders(self, part: Part) -> Sequence[Row]:
        held = s.artifact_part.c
        query = (
            sa.select(s.artifact_part, s.artifact.c.kind.label("file_kind"), s.artifact.c.sha256)
            .join(s.artifact)
            .where(s.artifact.c.model_id == self._model.id, held.kind == part.kind)
            .where(held.method_id == part.method_id, held.name == part.name)
        )
        return self._writer.connection.execute(query).all()

    def rival(self, file_kind: str, sha256: str, part: Part) -> Row | None:
        """What is stored that contradicts this part of a file."""
        if part.kind != "data":
            return next((h for h in self._holders(part) if _differs(h, file_kind, part)), None)
        others = (
            sa.select(s.named_data.c.name, s.data_file.c.artifact_id, s.artifact.c.sha256)
            .select_from(s.named_data.join(s.data_file).join(s.artifact))
            .where(s.artifact.c.model_id == self._model.id, s.artifact.c.sha256 != sha256)
            .order_by(s.named_data.c.name)
        )
        rows = self._writer.connection.execute(others).all()
        return next((row for row in rows if row.name in part.defines), None)

    def _clear_conflicts(self, item: Input, part: Part) -> None:
        while rival := self.rival(item.kind, item.span.sha256, part):
            if not self._replace or rival.sha256 in self._loading:
                raise ConflictError(item.name, self._explain(part, rival))
            drop_artifact(self._writer, rival.artifact_id, f"{item.name} takes its place")
            if part.kind in ("program", "graph", "maps"):
                drop_old_logs(self._writer, self._model, self._loading)
            if part.kind == "program":
                drop_old_tosa_files(self._writer, self._model.id, self._loading)
            self.changed = True

    def _explain(self, part: Part, rival: Row) -> str:
        remedy = "Load it under another name with --model"
        if rival.sha256 not in self._loading:
            remedy += ", or pass --replace"
        return f"model {self._model.name!r} already has {self.describe(part, rival)}. {remedy}"

    def describe(self, part: Part, rival: Row) -> str:
        """What the model holds instead of the part."""
        what = {"tests": "set of tests", "maps": "lowering", "graph": f"{part.name} graph"}
        held = f"a different {what.get(part.kind, part.kind)}"
        if part.kind == "data":
            held = f"data named {rival.name!r}"
        return f"{held}, from {describe_artifact(self._writer.connection, rival.artifact_id)}"

    def offer(self, file_kind: str, artifact_id: int, part: Part) -> None:
        """Write a part that has no rival, unless as good a kind of file fills its place."""
        holders = self._holders(part)
        if any(holder.artifact_id == artifact_id for holder in holders):
            return
        stored = next((holder for holder in holders if holder.is_stored), None)
        takes_over = stored is None or _rank(file_kind) < _rank(stored.file_kind)
        if takes_over:
            if stored is not None:
                self._vacate(stored)
            part.write(artifact_id)
            self.changed = True
        self._writer.add(
            s.artifact_part,
            artifact_id=artifact_id,
            kind=part.kind,
            method_id=part.method_id,
            name=part.name,
            outline_sha256=part.outline,
            content_sha256=part.content,
            is_stored=takes_over,
        )

    def _vacate(self, holder: Row) -> None:
        """Delete the rows of a file whose place a preferred kind of file takes over."""
        for table, condition in rows_in_place(holder).items():
            self._writer.delete(table, condition)
        self._writer.update(s.artifact_part, holder.id, is_stored=False)
        self._writer.delete_unused_shared_rows()


def rows_in_place(holder: Row) -> dict[sa.Table, sa.ColumnElement[bool]]:
    """The rows with which a row of `artifact_part` fills its place."""
    rows = {table: table.c.artifact_id == holder.artifact_id for table in PLACE_TABLES[holder.kind]}
    if holder.kind == "graph":
        rows[s.stage] &= (s.stage.c.method_id == holder.method_id) & (s.stage.c.name == holder.name)
    return rows


def _rank(kind: str) -> int:
    return PREFERENCE.index(kind)


def _differs(holder: Row, file_kind: str, part: Part) -> bool:
    """Files of one kind must hold the same; of two kinds, the same instructions or operators."""
    if holder.file_kind == file_kind:
        return bool(holder.content_sha256 != part.content)
    return bool(holder.outline_sha256 != part.outline)
