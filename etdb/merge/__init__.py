"""Merge other databases into this one.

Files and runs that are missing here are copied with the rows that they own, by the rules of a load.
Links are derived again where the databases differ. Throughout this package, "theirs" is in the
database that is read, and "ours" in the one that is written.
"""

import os
from collections.abc import Callable, Mapping, Sequence

import pandas as pd
import sqlalchemy as sa

from etdb.errors import ConflictError, UsageError
from etdb.ingest.rows.artifacts import Model
from etdb.merge.copying import Copy
from etdb.merge.pair import (
    ADDED,
    PRESENT,
    UPDATED,
    Ids,
    ModelPair,
    OtherBuildError,
    Outcome,
    PendingNotes,
)
from etdb.merge.quantization import merge_quantization_results
from etdb.merge.references import Counterparts, targets
from etdb.merge.runs import merge_runs
from etdb.merge.shared import fill_in_blobs
from etdb.merge.sources import Renaming, SourceDatabase, open_sources
from etdb.merge.structure import merge_structure
from etdb.merge.tags import merge_tags
from etdb.store import Store
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.rows import Row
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
    """Merge the databases in one transaction. Return a row for each item, with its outcome."""
    if not locations:
        raise UsageError("name at least one database to merge")
    with open_sources(locations, progress) as others:
        renaming = Renaming(rename, others)
        with store.writing(create=True) as writer:
            merger = _Merger(writer, store.name, renaming)
            rows = []
            for other in others:
                progress(f"Merging {other.name}")
                rows += [(escape_path(other.name), *outcome) for outcome in merger.merge(other)]
    merger.notes.emit()
    return frame(rows, _COLUMNS)


class _Merger:
    def __init__(self, writer: Writer, name: str, renaming: Renaming) -> None:
        self._writer = writer
        self._name = name
        self._renaming = renaming
        self.notes = PendingNotes()
        self._ids = {row.name: row.id for row in writer.connection.execute(sa.select(s.model))}
        #: For each model, the databases that its files and runs came from.
        self._origins = {model: [name] for model in self._ids}

    def merge(self, other: SourceDatabase) -> list[Outcome]:
        outcomes: list[Outcome] = []
        merged: list[ModelPair] = []
        with other.reading() as source:
            if count := fill_in_blobs(source, self._writer):
                message = f"{other.name} supplied {counted(count, 'blob')} that had not been stored"
                self.notes.add("databases supplied blobs", message)
            for row in source.execute(sa.select(s.model).order_by(s.model.c.id)).all():
                name = self._renaming.new_name(other, row.name)
                is_new = name not in self._ids
                if is_new:
                    self._ids[name] = self._writer.add(s.model, name=name)
                theirs, ours = Model(row.id, row.name), Model(self._ids[name], name)
                pair = ModelPair(source, other.name, theirs, self._writer, ours, is_new, self.notes)
                merged.append(pair)
                outcomes += self._merge_model(pair)
            return outcomes + _merge_comparisons(merged)

    def _merge_model(self, pair: ModelPair) -> list[Outcome]:
        try:
            outcomes = [
                *merge_structure(pair),
                *merge_runs(pair),
                *merge_quantization_results(pair),
            ]
        except OtherBuildError as mismatch:
            raise ConflictError(pair.source_name, self._conflict_message(pair, mismatch)) from None
        name = pair.ours.name
        if pair.is_new or any(each.outcome != PRESENT for each in outcomes):
            self._origins.setdefault(name, []).append(pair.source_name)
        is_tagged = merge_tags(pair, None, None, f"model {name!r}")
        outcome = ADDED if pair.is_new else UPDATED if is_tagged else PRESENT
        return [Outcome(name, "model", name, outcome), *outcomes]

    def _conflict_message(self, pair: ModelPair, mismatch: OtherBuildError) -> str:
        origins = list(dict.fromkeys(self._origins.get(pair.ours.name, [self._name])))
        old = self._renaming.key_for(pair.source_name, pair.theirs.name)
        flag = option("rename")
        advice = f"{flag}{{{old!r}: 'NEW'}}" if flag.endswith("=") else f"{flag} {old}=NEW"
        return (
            f"its model {pair.theirs.name!r} is not the model {pair.ours.name!r} of "
            f"{listed(origins)}: {mismatch}. Nothing was merged into {self._name}. "
            f"To keep both, pass {advice}"
        )


def _merge_comparisons(models: Sequence[ModelPair]) -> list[Outcome]:
    """Merge one database's comparisons. They come last, as their runs may be of two models."""
    ids: Ids = {}
    for pair in models:
        for table, own in pair.ids().items():
            ids.setdefault(table, {}).update(own)
    query = sa.select(s.comparison).join(s.run, s.run.c.id == s.comparison.c.run_id)
    query = query.order_by(s.comparison.c.id)
    return [
        _merge_comparison(pair, row, Counterparts(pair.source, pair.writer, ids))
        for pair in models
        for row in pair.source.execute(query.where(s.run.c.model_id == pair.theirs.id)).all()
    ]


def _merge_comparison(pair: ModelPair, theirs: Row, lookup: Counterparts) -> Outcome:
    """Copy a comparison, unless we have one with the same runs and options."""
    incidental = ("id", "saved_at", "headline")
    identity = {k: v for k, v in theirs._asdict().items() if k not in incidental}
    for name, table in targets(s.comparison).items():
        identity[name] = identity[name] and lookup(table, identity[name])
    same = (s.comparison.c[name] == value for name, value in identity.items())
    is_there = pair.writer.connection.scalar(sa.select(sa.exists().where(*same)))
    if not is_there:
        Copy(pair.source, pair.writer, lookup).run({s.comparison: s.comparison.c.id == theirs.id})
    reference = identity["reference_run_id"]
    against = _full_name(pair, reference) if reference else "the graph"
    name = f"{_full_name(pair, identity['run_id'])} against {against}"
    return Outcome(pair.ours.name, "comparison", name, PRESENT if is_there else ADDED)


def _full_name(pair: ModelPair, run_id: int) -> str:
    query = sa.select(s.model.c.name, s.run.c.name).join(s.run).where(s.run.c.id == run_id)
    return "@".join(pair.writer.connection.execute(query).one())
