"""Merging other databases into one.

What a missing file or run owns is copied, by the rules of a load. Links are derived again
wherever the two databases know different things about a model.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

import pandas as pd
import sqlalchemy as sa

from etdb.errors import ConflictError, UsageError
from etdb.ingest.rows.artifacts import Model
from etdb.merge.comparisons import merge_comparisons
from etdb.merge.others import Other, Renaming, opened
from etdb.merge.outcomes import ADDED, THERE, UPDATED, ClashError, Outcome, Remarks
from etdb.merge.runs import merge_runs
from etdb.merge.shared import fill_in_blobs
from etdb.merge.sides import Sides
from etdb.merge.structure import merge_structure
from etdb.merge.tags import merge_tags
from etdb.store import Store
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.writer import Writer
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.text.paths import escape_path
from etdb.values.frames import frame

_COLUMNS = dict.fromkeys(("source", *Outcome._fields), str)


def merge(
    store: Store,
    locations: Sequence[str | os.PathLike[str]],
    rename: Mapping[str, str],
    progress: Callable[[str], None],
) -> pd.DataFrame:
    if not locations:
        raise UsageError("name at least one database to merge")
    with ExitStack() as stack:
        others = [stack.enter_context(opened(location, progress)) for location in locations]
        renaming = Renaming(rename, others)
        with store.writing(create=True) as writer:
            merger = _Merger(writer, store.name, renaming)
            rows = []
            for other in others:
                progress(f"Merging {other.name}")
                rows += [(escape_path(other.name), *outcome) for outcome in merger.take(other)]
    merger.remarks.tell()
    return frame(rows, _COLUMNS)


class _Merger:
    def __init__(self, writer: Writer, name: str, renaming: Renaming) -> None:
        self._writer = writer
        self._name = name
        self._renaming = renaming
        self.remarks = Remarks()
        self._ids = {row.name: row.id for row in writer.connection.execute(sa.select(s.model))}
        #: For each model, the databases that have made it what it is.
        self._origins = {model: [name] for model in self._ids}

    def take(self, other: Other) -> list[Outcome]:
        outcomes: list[Outcome] = []
        merged: list[Sides] = []
        with other.reading() as source:
            if count := fill_in_blobs(source, self._writer):
                said = f"{other.name} supplied {counted(count, 'blob')} that had not been stored"
                self.remarks.add("databases supplied blobs", said)
            for row in source.execute(sa.select(s.model).order_by(s.model.c.id)).all():
                name = self._renaming.new_name(other, row.name)
                is_new = name not in self._ids
                if is_new:
                    self._ids[name] = self._writer.add(s.model, name=name)
                theirs, ours = Model(row.id, row.name), Model(self._ids[name], name)
                sides = Sides(source, other.name, theirs, self._writer, ours, is_new, self.remarks)
                merged.append(sides)
                outcomes += self._take_model(sides)
            return outcomes + merge_comparisons(merged)

    def _take_model(self, sides: Sides) -> list[Outcome]:
        try:
            outcomes = [*merge_structure(sides), *merge_runs(sides)]
        except ClashError as clash:
            raise ConflictError(sides.source_name, self._explain(sides, clash)) from None
        name = sides.ours.name
        if sides.is_new or any(each.outcome != THERE for each in outcomes):
            self._origins.setdefault(name, []).append(sides.source_name)
        is_tagged = merge_tags(sides, None, None, f"model {name!r}")
        outcome = ADDED if sides.is_new else UPDATED if is_tagged else THERE
        return [Outcome(name, "model", name, outcome), *outcomes]

    def _explain(self, sides: Sides, clash: ClashError) -> str:
        origins = list(dict.fromkeys(self._origins.get(sides.ours.name, [self._name])))
        old = self._renaming.spelling(sides.source_name, sides.theirs.name)
        flag = option("rename")
        advice = f"{flag}{{{old!r}: 'NEW'}}" if flag.endswith("=") else f"{flag} {old}=NEW"
        return (
            f"its model {sides.theirs.name!r} is not the model {sides.ours.name!r} of "
            f"{listed(origins)}: {clash}. Nothing was merged into {self._name}. "
            f"To keep both, pass {advice}"
        )
