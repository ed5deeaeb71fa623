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
from etdb.notes import counted, note, warn
from etdb.queries.frames import frame
from etdb.store import Store, names
from etdb.store import schema as s
from etdb.store.tags import Tags
from etdb.store.writer import batches


@dataclass(frozen=True)
class Selection:
    name: str | None
    where: Mapping[str, str]
    before: datetime | None

    def __post_init__(self) -> None:
        # An empty name would mean "the only model", which is too easily typed by accident.
        if self.name == "" or not (self.name or self.is_pruning):
            raise UsageError("say what to remove: a NAME, --where or --older-than")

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
    every = _everything(connection)
    if not selection.is_pruning:
        model, run = names.find(connection, selection.name)
        return [h for h in every if h.model_id == model.id and (not run or h.run_id == run.id)]
    tags = Tags(connection)
    for key in selection.where:
        if not any(key in tags.own(held.model_id, held.run_id) for held in every):
            warn(f"nothing has the tag {key!r}")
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
            f"{counted(len(staying), 'model')} with no run left will stay, as the tags or the age "
            f"fit only the runs: {names.listed(sorted(staying))}"
        )
    return chosen


def _everything(connection: sa.Connection) -> list[_Held]:
    a = s.artifact.c
    loads = sa.select(a.model_id, a.run_id, sa.func.max(a.loaded_at)).group_by(a.model_id, a.run_id)
    times = {(model_id, run_id): time for model_id, run_id, time in connection.execute(loads)}
    held = []
    for model in connection.execute(sa.select(s.model).order_by(s.model.c.name)).all():
        runs = [(run.id, run.name) for run in names.runs_of(connection, model.id)]
        for run_id, run in [*runs, (None, None)]:
            held.append(_Held(model.id, run_id, model.name, run, times.get((model.id, run_id))))
    return held


def _named(every: list[_Held], pattern: str | None) -> list[_Held]:
    if pattern is None:
        return every
    model, has_run, run = pattern.partition("@")
    models = sorted({held.model for held in every})
    fitting = _matching(models, model)
    if not fitting and not set(model) & set("*?"):
        raise names.unknown("model", model, models)
    if not fitting:  # A job that prunes must not fail once all is gone.
        note(f"no model matches {model!r}")
    of_models = [held for held in every if held.model in fitting]
    if not has_run:
        return of_models
    runs = _matching({held.run for held in of_models if held.run}, run)
    return [held for held in of_models if held.run in runs]


def _matching(choices: Collection[str], glob: str) -> set[str]:
    """A whole name matches only itself, even if it holds a character such as `[`."""
    return {glob} if glob in choices else {name for name in choices if fnmatchcase(name, glob)}


def _is_old(held: _Held, selection: Selection) -> bool:
    """A model that has no file of its own is as old as its runs."""
    if selection.before is None or held.loaded_at is None:
        return True
    return datetime.fromisoformat(held.loaded_at) < selection.before
