"""The slots of a model: what it has only one of, such as its program or its edge graph.

A file offers a part for each slot that it can fill. Files that offer the same slot must agree, and
only one of them stores its rows. Each offer is a row of `artifact_part`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct

from etdb.store import schema as s
from etdb.store.rows import Row


class Part(Struct, frozen=True):
    """What a file offers for one slot."""

    slot: Slot
    outline: str  # A hash that a file of another kind must match.
    content: str  # A hash that a file of the same kind must match.
    write: Callable[[int], object]  # Writes the rows, given the artifact's id.
    method_id: int | None = None  # With `name`, tells apart slots of one kind.
    name: str | None = None
    defines: frozenset[str] = frozenset()  # The names in a data file.

    def offers(self, connection: sa.Connection, model_id: int) -> Sequence[Row]:
        """Return the model's `artifact_part` rows for this slot."""
        offer = s.artifact_part.c
        query = (
            sa.select(s.artifact_part, s.artifact.c.kind.label("file_kind"), s.artifact.c.sha256)
            .join(s.artifact)
            .where(s.artifact.c.model_id == model_id, offer.kind == self.slot.kind)
            .where(offer.method_id == self.method_id, offer.name == self.name)
        )
        return connection.execute(query).all()


class Conflict(NamedTuple):
    """A stored file that contradicts a part."""

    artifact_id: int
    sha256: str
    what: str  # What it holds instead, such as "a different program".


class Slot:
    def __init__(self, kind: str, noun: str, *tables: sa.Table) -> None:
        self.kind = kind  # As in `artifact_part`.
        self.noun = noun  # For messages. "{}" stands for the part's name.
        self.tables = tables  # Their rows fill the slot, with all that those own.

    def rows(self, offer: Row) -> dict[sa.Table, sa.ColumnElement[bool]]:
        """Return a condition for each table that selects the rows of a stored offer."""
        return {table: table.c.artifact_id == offer.artifact_id for table in self.tables}

    def conflict(
        self, connection: sa.Connection, model_id: int, file_kind: str, sha256: str, part: Part
    ) -> Conflict | None:
        """Return a stored file that contradicts this part of a file, if there is one."""
        for offer in part.offers(connection, model_id):
            if offer.file_kind == file_kind:
                agrees = offer.content_sha256 == part.content
            else:
                agrees = offer.outline_sha256 == part.outline
            if not agrees:
                what = f"a different {self.noun.format(part.name)}"
                return Conflict(offer.artifact_id, offer.sha256, what)
        return None


class _GraphSlot(Slot):
    """A model has one for each method and stage."""

    def rows(self, offer: Row) -> dict[sa.Table, sa.ColumnElement[bool]]:
        is_this = (s.stage.c.method_id == offer.method_id) & (s.stage.c.name == offer.name)
        return {s.stage: super().rows(offer)[s.stage] & is_this}


class _DataSlot(Slot):
    """A model may have several data files, so long as no two define the same name."""

    def conflict(
        self, connection: sa.Connection, model_id: int, file_kind: str, sha256: str, part: Part
    ) -> Conflict | None:
        others = (
            sa.select(s.named_data.c.name, s.data_file.c.artifact_id, s.artifact.c.sha256)
            .select_from(s.named_data.join(s.data_file).join(s.artifact))
            .where(s.artifact.c.model_id == model_id, s.artifact.c.sha256 != sha256)
            .order_by(s.named_data.c.name)
        )
        for row in connection.execute(others).all():
            if row.name in part.defines:
                return Conflict(row.artifact_id, row.sha256, f"data named {row.name!r}")
        return None


PROGRAM = Slot("program", "program", s.program, s.stage)  # With the graphs in its delegates.
TESTS = Slot("tests", "set of tests", s.test_case, s.attachment)
CASES = Slot("cases", "cases", s.test_case)
MAPS = Slot("maps", "lowering", s.mapped_instruction)
GRAPH = _GraphSlot("graph", "{} graph", s.stage)
DATA = _DataSlot("data", "data", s.data_file, s.tensor)
