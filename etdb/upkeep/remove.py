"""Remove a model or a run by name, or many of them by tag and age."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import note, warn
from etdb.store import Store, names
from etdb.store import schema as s
from etdb.store.tags import Tags, as_stored
from etdb.store.writer import batches
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.text.paths import redact
from etdb.values.frames import frame


@dataclass(frozen=True)
class Selection:
    name: str | None
    where: Mapping[str, str]
    before: datetime | None

    def __post_init__(self) -> None:
        # An empty name would mean "the only model", which is too easily typed by accident.
        if self.name == "" or not (self.name or self.has_filters):
            raise UsageError(f"say what to remove: a name, {_filters()}")
        if self.name and redact(self.name) != self.name:
            raise UsageError(f"{redact(self.name)} is a database, where a model's name should be")

    @property
    def has_filters(self) -> bool:
        return bool(self.where or self.before)


class _Item(NamedTuple):
    """A run that can be removed, or if `run_id` is None, a model with its own files."""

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
    return frame((item[2:] for item in chosen), {"model": str, "run": str, "loaded_at": str})


def _delete(store: Store, selection: Selection) -> list[_Item]:
    with store.writing() as writer:
        chosen = _choose(writer.connection, selection)
        for batch in batches([item.run_id for item in chosen if item.run_id], 200):
            writer.delete(s.run, s.run.c.id.in_(batch))
        for batch in batches([item.model_id for item in chosen if not item.run_id], 200):
            writer.delete(s.model, s.model.c.id.in_(batch))
        writer.delete_unused_shared_rows()
    if chosen:
        store.reclaim_space()
    return chosen


def _choose(connection: sa.Connection, selection: Selection) -> list[_Item]:
    """Return what to remove, with each model after its runs."""
    if selection.has_filters:
        return _filter(_read_items(connection), Tags(connection), selection)
    try:
        model, run = names.find(connection, selection.name)
    except UsageError as error:
        if _is_glob(selection.name or ""):
            hint = f"A pattern needs {_filters()}; {option('older_than', '0d')} matches everything"
            raise UsageError(f"{error}. {hint}") from None
        raise
    return [h for h in _read_items(connection, model.id) if not run or h.run_id == run.id]


def _filter(items: list[_Item], tags: Tags, selection: Selection) -> list[_Item]:
    for key, value in as_stored(selection.where).items():
        owned = (tags.own(item.model_id, item.run_id) for item in items)
        if not (values := sorted({own[key] for own in owned if key in own})):
            warn(f"nothing has the tag {key!r}")
        elif value not in values:
            note(f"nothing is tagged {key}={value}; {key} is: {names.listed(values)}")
    matching = {
        item
        for item in _named(items, selection.name)
        if tags.match(item.model_id, item.run_id, selection.where) and _is_old(item, selection)
    }
    in_use = {item.model_id for item in items if item.run_id and item not in matching}
    chosen = [h for h in items if h in matching and (h.run_id or h.model_id not in in_use)]
    staying = {h.model for h in chosen if h.model_id not in in_use}
    if staying := staying - {item.model for item in chosen if not item.run_id}:
        note(
            f"{counted(len(staying), 'model')} with no run left will stay, as only the runs "
            f"match: {names.listed(sorted(staying))}"
        )
    return chosen


def _read_items(connection: sa.Connection, only: int | None = None) -> list[_Item]:
    """Return the runs and models, or only one model's. A model is as old as its newest file."""
    a, m, r = s.artifact.c, s.model.c, s.run.c
    chosen = sa.true() if only is None else m.id == only
    runs = sa.select(m.id, r.id, m.name, r.name, names.run_loaded_at()).join_from(s.model, s.run)
    newest = sa.select(sa.func.max(a.loaded_at)).where(a.model_id == m.id, a.run_id.is_(None))
    models = sa.select(m.id, sa.null(), m.name, sa.null(), newest.scalar_subquery())
    queries = (runs.order_by(names.run_loaded_at(), r.id), models)
    item = [_Item(*row) for query in queries for row in connection.execute(query.where(chosen))]
    return sorted(item, key=lambda each: each.model)


def _named(items: list[_Item], pattern: str | None) -> list[_Item]:
    if pattern is None:
        return items
    model, has_run, run = pattern.partition("@")
    models = sorted({item.model for item in items})
    matched = _matching(models, model)
    if not matched and not _is_glob(model):
        raise names.unknown("model", model, models)
    if not matched:  # A scheduled cleanup must not fail once nothing is left.
        note(f"no model matches {model!r}")
    of_models = [item for item in items if item.model in matched]
    if not has_run:
        return of_models
    runs = _matching({item.run for item in of_models if item.run}, run)
    if matched and not runs:
        note(f"no run matches {pattern!r}")
    return [item for item in of_models if item.run in runs]


def _filters() -> str:
    return f"{option('where')} or {option('older_than')}"


def _is_glob(name: str) -> bool:
    return bool(set(name) & set("*?"))


def _matching(choices: Collection[str], glob: str) -> set[str]:
    """Return the names that match. An exact name matches only itself, even with a `[` in it."""
    return {glob} if glob in choices else {name for name in choices if fnmatchcase(name, glob)}


def _is_old(item: _Item, selection: Selection) -> bool:
    """Apply the age limit. A model with no file of its own passes, so that its runs decide."""
    if selection.before is None or item.loaded_at is None:
        return True
    return datetime.fromisoformat(item.loaded_at) < selection.before
