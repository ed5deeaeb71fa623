"""Find a model, a run or a method by the name that the user gave."""

from collections.abc import Sequence
from difflib import get_close_matches

import sqlalchemy as sa

from etdb.errors import NoDataError, UsageError
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.text.paths import redact

MAX_CHOICES = 20


def find(connection: sa.Connection, name: str | None) -> tuple[Row, Row | None]:
    """Return the model that `MODEL` or `MODEL@RUN` names, and the run if it names one."""
    if name and redact(name) != name:
        raise UsageError(f"{redact(name)} is a database, where a model's name should be")
    model_name, has_run, run_name = (name or "").partition("@")
    model = _find_model(connection, model_name)
    if not has_run:
        return model, None
    run = connection.execute(
        sa.select(s.run).where(s.run.c.model_id == model.id, s.run.c.name == run_name)
    ).first()
    if run is None:
        choices = [f"{model.name}@{run.name}" for run in runs_of(connection, model.id)]
        raise unknown("run", f"{model.name}@{run_name}", choices)
    return model, run


def _find_model(connection: sa.Connection, name: str) -> Row:
    models = connection.execute(sa.select(s.model).order_by(s.model.c.name)).all()
    names = [model.name for model in models]
    if name in names:
        return models[names.index(name)]
    if name:
        raise unknown("model", name, names)
    if not models:
        raise NoDataError("the database holds no model; `etdb load` adds one")
    if len(models) > 1:
        raise UsageError(f"the database holds several models; name one of: {listed(names)}")
    return models[0]


def runs_of(
    connection: sa.Connection, model_id: int, only: Sequence[int] | None = None
) -> Sequence[Row]:
    """Return a model's runs, oldest first, or only those with the ids in `only`."""
    query = sa.select(s.run).where(s.run.c.model_id == model_id)
    if only is not None:
        query = query.where(s.run.c.id.in_(only))
    return connection.execute(query.order_by(run_loaded_at(), s.run.c.id)).all()


def failed_runs(connection: sa.Connection, model_id: int) -> set[int]:
    """Return the ids of a model's runs that failed."""
    query = sa.select(s.run.c.id).join(s.run_failure).where(s.run.c.model_id == model_id)
    return set(connection.scalars(query))


def run_loaded_at() -> sa.Label[str]:
    """Return a column for when the query's run was first loaded. Runs sort by this, then by id.

    Ids alone would not do, as merged runs get new ones but keep their load times.
    """
    files = s.artifact.alias()
    first = sa.select(sa.func.min(files.c.loaded_at)).where(files.c.run_id == s.run.c.id)
    return first.correlate(s.run).scalar_subquery().label("loaded_at")


def methods_of(connection: sa.Connection, model_id: int, only: str | None = None) -> list[Row]:
    """Return a model's methods sorted by name, or only the one called `only`."""
    rows = connection.execute(sa.select(s.method).where(s.method.c.model_id == model_id))
    methods = sorted(rows, key=lambda method: method.name)
    chosen = [method for method in methods if only in (None, method.name)]
    if only is not None and not chosen:
        raise unknown("method", only, [method.name for method in methods])
    return chosen


def unknown(what: str, name: str, choices: Sequence[str]) -> UsageError:
    """Return the error for a name that is not among `choices`."""
    if not choices:
        return UsageError(f"no {what} is called {name!r}: there is none")
    if len(choices) > MAX_CHOICES:
        nearest = get_close_matches(name, choices, MAX_CHOICES, cutoff=0)
        return UsageError(f"no {what} is called {name!r}; the nearest are: {listed(nearest)}")
    return UsageError(f"no {what} is called {name!r}; the choices are: {listed(choices)}")


def listed(names: Sequence[str]) -> str:
    more = len(names) - MAX_CHOICES
    return ", ".join(names[:MAX_CHOICES]) + (f" and {more:,} more" if more > 0 else "")


def stored_names(connection: sa.Connection, kind: str, name: str | None) -> list[str]:
    """List names to complete: model, name (models and runs), or method or stage (of `name`)."""
    if kind in ("model", "name"):
        query = sa.select(s.model.c.name, s.run.c.name).outerjoin(s.run)
        pairs = connection.execute(query).all()
        runs = {f"{model}@{run}" for model, run in pairs if run and kind == "name"}
        return sorted({model for model, _ in pairs} | runs)
    methods = s.model.join(s.method)
    table, source = (s.method, methods) if kind == "method" else (s.stage, methods.join(s.stage))
    names = sa.select(table.c.name).distinct().select_from(source)
    if name:
        names = names.where(s.model.c.name == name.partition("@")[0])
    return sorted(connection.scalars(names))
