"""The state of one model's merge, and what it reports: outcomes, notes and a mismatch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from etdb.ingest.rows.artifacts import Model
from etdb.notes import note
from etdb.store import schema as s
from etdb.store.rows import Row, rows_with
from etdb.store.writer import Writer

#: For each table, our id by their id.
Ids = dict[sa.Table, dict[int, int]]
ADDED, UPDATED, PRESENT = "added", "updated", "already there"
_MAX_NOTES_OF_A_KIND = 3


@dataclass
class ModelPair:
    """One model in both databases: `theirs` is read from `source`, `ours` written by `writer`."""

    source: sa.Connection
    source_name: str
    theirs: Model
    writer: Writer
    ours: Model
    is_new: bool
    notes: PendingNotes
    method_ids: dict[int, int] = field(default_factory=dict)

    def ids(self) -> Ids:
        """Return the ids of the model and its methods, from which all other matches are found."""
        return {s.model: {self.theirs.id: self.ours.id}, s.method: self.method_ids}

    def their_rows(self, column: sa.Column[Any], value: int) -> Sequence[Row]:
        return rows_with(self.source, column, value)

    def our_rows(self, column: sa.Column[Any], value: int) -> Sequence[Row]:
        return rows_with(self.writer.connection, column, value)


class Outcome(NamedTuple):
    model: str
    kind: str  # model, file, run, comparison or quantization result.
    name: str
    outcome: str


class OtherBuildError(Exception):
    """Two models with the same name are different builds. The message is the cause."""


class PendingNotes:
    """Notes that are held back until the merge is committed. Only a few of each kind are shown."""

    def __init__(self) -> None:
        self._by_kind: dict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, message: str) -> None:
        """Queue a note. `kind` completes the summary "and 7 more ..."."""
        self._by_kind[kind].append(message)

    def emit(self) -> None:
        for kind, messages in self._by_kind.items():
            more = len(messages) - _MAX_NOTES_OF_A_KIND
            for message in messages[:_MAX_NOTES_OF_A_KIND] if more > 1 else messages:
                note(message)
            if more > 1:
                note(f"and {more:,} more {kind}")
