"""Resolve the browser's selection, filling in defaults."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.queries.choice import choose_run, chosen_stages, shown_stages, stages_of, timed_methods
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.snapshots import has_snapshots, recorded_stages
from etdb.timing.phases import phases_of
from etdb.values.stages import TOSA_STAGE


class Viewpoint(NamedTuple):
    """A selection. None means the default in a request, and "there is none" once resolved."""

    model: str | None = None
    run: str | None = None
    method: str | None = None
    stage: str | None = None
    phase: str | None = None

    @classmethod
    def named(cls, name: str | None, method: str | None, stage: str | None) -> Viewpoint:
        model, has_run, run = (name or "").partition("@")
        return cls(model or None, run if has_run else None, method, stage)

    def choosing(self, field: str, choice: str) -> Viewpoint:
        """Return a request with `field` set to `choice`, and the fields that depend on it reset."""
        if field == "stage":
            return self._replace(stage=choice)
        kept = (*self[: self._fields.index(field)], choice)
        return Viewpoint(*kept)

    @property
    def name(self) -> str:
        return (self.model or "") + ("" if self.run is None else f"@{self.run}")


@dataclass(frozen=True)
class Located:
    viewpoint: Viewpoint
    stage: Row | None
    #: For each field of the viewpoint, what else it could be.
    choices: dict[str, list[str]]


def locate(connection: sa.Connection, wanted: Viewpoint) -> Located:
    """Resolve a request. If it names no model or run, use the first model."""
    models = sorted(connection.scalars(sa.select(s.model.c.name)))
    model, run = names.find(connection, wanted.name or next(iter(models), None))
    runs = names.runs_of(connection, model.id)
    run = run or _default_run(connection, model, wanted.method)
    at = wanted._replace(model=model.name, run=run.name if run else None)
    stage: Row | None
    if run and has_snapshots(connection, run):
        methods = []
        stages = list(connection.execute(recorded_stages(run.id)))
        [stage] = shown_stages(connection, at.name, at.method, at.stage or stages[0].name)
    else:
        methods = _methods(connection, model, run)
        if at.method is not None and at.method not in methods:
            raise names.unknown("method", at.method, methods)
        at = at._replace(method=at.method or next(iter(methods), None))
        stages = [row for row in stages_of(connection, model, None) if row.method_name == at.method]
        stage = _stage(connection, model, at, stages)
    phases = phases_of(connection, run.id, at.method) if run else []
    at = at._replace(phase=at.phase if at.phase in phases else next(iter(phases), None))
    choices = {
        "model": models,
        "run": [row.name for row in reversed(runs)],
        "method": methods,
        "stage": [row.name for row in stages],
        "phase": phases,
    }
    return Located(at._replace(stage=stage.name if stage else None), stage, choices)


def _default_run(connection: sa.Connection, model: Row, method: str | None) -> Row | None:
    """Return a timed run or, if the model has no graph either, its latest run."""
    for timed in dict.fromkeys([method, None]):
        with suppress(UsageError):
            return choose_run(connection, model.name, timed)[1]
    runs = names.runs_of(connection, model.id)
    return runs[-1] if runs and not stages_of(connection, model, None) else None


def _methods(connection: sa.Connection, model: Row, run: Row | None) -> list[str]:
    """Return the stored and the timed methods, those with a graph and timings first."""
    timed = timed_methods(connection, model, run) if run else set()
    drawn = {row.method_name for row in stages_of(connection, model, None)}
    known = {row.name for row in names.methods_of(connection, model.id)}
    return sorted(timed | known, key=lambda m: (m not in drawn, m not in timed, m != "forward", m))


def _stage(connection: sa.Connection, model: Row, at: Viewpoint, stages: list[Row]) -> Row | None:
    if at.stage is None and all(row.name.startswith(TOSA_STAGE) for row in stages):
        return next(iter(stages), None)
    if not stages:
        raise names.unknown("stage", str(at.stage), [])
    return chosen_stages(connection, model, at.method, at.stage)[0]
