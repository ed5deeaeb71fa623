"""Removing a model or a run by name, or many by tag and age."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import note, warn
from etdb.queries.frames import frame
from etdb.store import Store, names
from etdb.store import schema as s
from etdb.store.tags import Tags
from etdb.store.writer import batches
from etdb.text.numbers import counted
from etdb.text.paths import shown


@dataclass(frozen=True)
class Selection:
    name: str | None
    where: Mapping[str, str]
    before: datetime | None

    def __post_init__(self) -> None:
        # An empty name would mean "the only model", which is too easily typed by accident.
        if self.name == "" or not (self.name or self.is_pruning):
            raise UsageError("say what to remove: a NAME, --where or --older-than")
        if self.name and shown(self.name) != self.name:
            raise UsageError(f"{shown(self.name)} is a database, where a model's name should be")

    @property
    def is_pruning(self) -> bool:
        return bool(self.where or self.before)


class _Held(NamedTuple):
    """A run; or, without one, a model's own files."""

    model_id: int
    run_id: int | None
    model: str
    run: str | None
    loaded_at: str | None


def remove(store: Store, selection: Selection, dry_run: bool) -> pd.DataFrame:
    if dry_run:
        with store.reading() as connection:
            chosen = _choose(connection, selection)
    else:
        chosen = _delete(store, selection)
    return frame((held[2:] for held in chosen), {"model": str, "run": str, "loaded_at": str})


def _delete(store: Store, selection: Selection) -> list[_Held]:
    with store.writing() as writer:
        chosen = _choose(writer.connection, selection)
        for batch in batches([held.run_id for held in chosen if held.run_id], 200):
            writer.delete(s.run, s.run.c.id.in_(batch))
        for batch in batches([held.model_id for held in chosen if not held.run_id], 200):
            writer.delete(s.model, s.model.c.id.in_(batch))
        writer.delete_unused_shared_rows()
    if chosen:
        store.reclaim_space()
    return chosen


def _choose(connection: sa.Connection, selection: Selection) -> list[_Held]:
    """Each model that goes follows its runs."""
    if selection.is_pruning:
        return _fitting(_held(connection), Tags(connection), selection)
    try:
        model, run = names.find(connection, selection.name)
    except UsageError as error:
        if _is_glob(selection.name or ""):
            hint = "A pattern needs --where or --older-than; --older-than 0d fits everything"
            raise UsageError(f"{error}. {hint}") from None
        raise
    return [h for h in _held(connection, model.id) if not run or h.run_id == run.id]


def _fitting(every: list[_Held], tags: Tags, selection: Selection) -> list[_Held]:
    for key, value in selection.where.items():
        owned = (tags.own(held.model_id, held.run_id) for held in every)
        if not (values := sorted({own[key] for own in owned if key in own})):
            warn(f"nothing has the tag {key!r}")
        elif value not in values:
            note(f"nothing is tagged {key}={value}; {key} is: {names.listed(values)}")
    matching = {
        held
        for held in _named(every, selection.name)
        if tags.match(held.model_id, held.run_id, selection.where) and _is_old(held, selection)
    }
    in_use = {held.model_id for held in every if held.run_id and held not in matching}
    chosen = [h for h in every if h in matching and (h.run_id or h.model_id not in in_use)]
    staying = {h.model for h in chosen if h.model_id not in in_use}
    if staying := staying - {held.model for held in chosen if not held.run_id}:
        note(
            f"{counted(len(staying), 'model')} with no run left will stay, as only the runs "
            f"fit: {names.listed(sorted(staying))}"
        )
    return chosen


def _held(connection: sa.Connection, only: int | None = None) -> list[_Held]:
    """Of every model, or `only` of that with this id. A model is as old as its newest file."""
    a, m, r = s.artifact.c, s.model.c, s.run.c
    chosen = sa.true() if only is None else m.id == only
    runs = sa.select(m.id, r.id, m.name, r.name, names.run_loaded_at()).join_from(s.model, s.run)
    newest = sa.select(sa.func.max(a.loaded_at)).where(a.model_id == m.id, a.run_id.is_(None))
    models = sa.select(m.id, sa.null(), m.name, sa.null(), newest.scalar_subquery())
    queries = (runs.order_by(names.run_loaded_at(), r.id), models)
    held = [_Held(*row) for query in queries for row in connection.execute(query.where(chosen))]
    return sorted(held, key=lambda each: each.model)


def _named(every: list[_Held], pattern: str | None) -> list[_Held]:
    if pattern is None:
        return every
    model, has_run, run = pattern.partition("@")
    models = sorted({held.model for held in every})
    fitting = _matching(models, model)
    if not fitting and not _is_glob(model):
        raise names.unknown("model", model, models)
    if not fitting:  # A job that prunes must not fail once all is gone.
        note(f"no model matches {model!r}")
    of_models = [held for held in every if held.model in fitting]
    if not has_run:
        return of_models
    runs = _matching({held.run for held in of_models if held.run}, run)
    if fitting and not runs:
        note(f"no run matches {pattern!r}")
    return [held for held in of_models if held.run in runs]


def _is_glob(name: str) -> bool:
    return bool(set(name) & set("*?"))


def _matching(choices: Collection[str], glob: str) -> set[str]:
    """A whole name matches only itself, even if it holds a character such as `[`."""
    return {glob} if glob in choices else {name for name in choices if fnmatchcase(name, glob)}


def _is_old(held: _Held, selection: Selection) -> bool:
    """A model that has no file of its own is as old as its runs."""
    if selection.before is None or held.loaded_at is None:
        return True
    return datetime.fromisoformat(held.loaded_at) < selection.before
