"""List one model's methods, inputs, outputs, backends, runs and files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.queries.catalog.models import models
from etdb.queries.choice import stages_of
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.text.numbers import counted
from etdb.values.frames import frame


class Item(NamedTuple):
    kind: str
    name: str
    method: str | None = None
    dtype: str | None = None
    shape: str | None = None
    detail: str | None = None
    run: str | None = None


def inventory(connection: sa.Connection, name: str) -> pd.DataFrame:
    """List a model's items. If `name` names a run, leave out other runs and their files."""
    model, run = names.find(connection, name)
    items = [
        item
        for method in names.methods_of(connection, model.id)
        for item in _method(connection, model, method)
    ]
    items += [*_runs(connection, model), *_files(connection, model)]
    rows = [
        (model.name, item.run, *item[:-1])
        for item in items
        if run is None or item.run in (None, run.name)
    ]
    return frame(rows, dict.fromkeys(["model", "run", *Item._fields[:-1]], str))


def _method(connection: sa.Connection, model: Row, method: Row) -> Iterator[Item]:
    stages = stages_of(connection, model, method.name)
    detail = f"stages: {', '.join(stage.name for stage in stages)}" if stages else None
    yield Item("method", method.name, method.name, detail=detail)
    stage = next((stage for stage in stages if stage.is_linked), stages[0] if stages else None)
    yield from _signature(connection, method, stage)
    calls = (
        sa.select(s.delegate.c.backend, sa.func.count())
        .where(s.delegate.c.method_id == method.id)
        .group_by(s.delegate.c.backend)
    )
    for backend, count in sorted(connection.execute(calls)):
        yield Item("backend", backend, method.name, detail=counted(count, "delegate"))


def _signature(connection: sa.Connection, method: Row, stage: Row | None) -> Iterator[Item]:
    """Yield the program's inputs and outputs, with names and symbolic sizes from the graph."""
    v = s.value.c
    for kind in ("input", "output"):
        own = (s.signature.c.method_id == method.id, s.signature.c.kind == kind)
        compiled = connection.execute(sa.select(s.signature).where(*own).order_by("position")).all()
        declared = connection.execute(
            sa.select(s.value)
            .join(s.graph, s.graph.c.id == v.scope_id)
            .where(v.stage_id == (stage and stage.id), v.kind == kind, s.graph.c.kind == "root")
            .where(sa.func.coalesce(v.output_role, "user_output") != "buffer_mutation")
            .order_by(v.position)
        ).all()
        if method.program_id is None:
            yield from (Item(kind, row.name, method.name, row.dtype, row.shape) for row in declared)
        for row in compiled:
            value = declared[row.position] if len(declared) == len(compiled) else None
            name = value.name if value and kind == "input" else f"{kind}_{row.position}"
            shape = value.shape if value and row.is_dynamic else row.shape
            detail = f"at most {row.shape}" if row.is_dynamic else None
            yield Item(kind, name, method.name, row.dtype, shape, detail)


def _runs(connection: sa.Connection, model: Row) -> Iterator[Item]:
    for row in models(connection).to_dict("records"):
        if row["model"] == model.name and pd.notna(row["run"]):
            facts = [counted(row["iterations"], "iteration"), row["tags"]]
            facts.insert(0, "estimated" if row.get("estimated") else None)
            detail = ", ".join(fact for fact in facts if pd.notna(fact))
            yield Item("run", row["run"], detail=detail, run=row["run"])


def _files(connection: sa.Connection, model: Row) -> Iterator[Item]:
    query = (
        sa.select(s.artifact, s.run.c.name.label("run"))
        .outerjoin(s.run, s.run.c.id == s.artifact.c.run_id)
        .where(s.artifact.c.model_id == model.id)
        .order_by(s.artifact.c.id)
    )
    for row in connection.execute(query):
        detail = f"{row.kind}, {counted(row.size_bytes, 'byte')}" if row.size_bytes else row.kind
        yield Item("file", row.path or "(from memory)", detail=detail, run=row.run)
