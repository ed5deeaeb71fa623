"""List the database's models and runs, or one model's methods, signatures, runs and files."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.queries.choice import stages_of
from etdb.queries.failures.wording import failures_of
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.store.tags import Tags
from etdb.store.views import view
from etdb.text.numbers import counted
from etdb.values.frames import frame

_MAX_VALUE_LENGTH = 60
_COLUMNS = {
    "model": str,
    "run": str,
    "iterations": int,
    "estimated": bool,
    "files": str,
    "tags": str,
    "loaded_at": str,
    "failure": str,
}


def models(connection: sa.Connection) -> pd.DataFrame:
    files, tags = connection.execute(sa.select(s.artifact)), Tags(connection)
    artifacts = grouped(((row.model_id, row.run_id), row) for row in files)
    iterations = (
        sa.select(sa.func.count())
        .select_from(s.iteration.outerjoin(s.pattern, s.pattern.c.id == s.iteration.c.pattern_id))
        .where(s.iteration.c.run_id == s.run.c.id, s.pattern.c.kind.is_distinct_from("load"))
        .scalar_subquery()
    )
    query = (
        sa.select(s.model.c.id, s.model.c.name, s.run.c.id, s.run.c.name, iterations)
        .add_columns(s.run.c.is_estimated)
        .outerjoin(s.run)
        .order_by(s.model.c.name, names.run_loaded_at(), s.run.c.id)
    )
    f = s.run_failure.c
    failed = connection.execute(sa.select(f.run_id, f.kind).order_by(f.position))
    failures = grouped((run_id, kind) for run_id, kind in failed)
    rows = []
    for model_id, model, run_id, run, count, is_estimated in connection.execute(query):
        owners = dict.fromkeys([(model_id, None), (model_id, run_id)])
        kinds = sorted({artifact.kind for owner in owners for artifact in artifacts[owner]})
        labels = tags.of(model_id, run_id)
        times = [artifact.loaded_at for artifact in artifacts[model_id, run_id]]
        rows.append(
            (
                model,
                run,
                None if run is None else count,
                None if run is None else bool(is_estimated),
                ", ".join(kinds),
                ", ".join(f"{name}={value}" for name, value in labels.items()) or None,
                # A run shows the time of its first file, and a build that of its latest.
                (min if run else max)(times, default=None),
                ", ".join(dict.fromkeys(failures[run_id])) or None,
            )
        )
    return frame(rows, _COLUMNS)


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
    c = view("constant_method").c
    query = sa.select(*c).where(c.model_id == model.id).order_by(c.position)
    constants = dict(grouped((row.method, row) for row in connection.execute(query)))
    methods = sorted(names.methods_of(connection, model.id), key=lambda m: m.name in constants)
    items = [
        item
        for method in methods
        for item in _method(connection, model, method, constants.get(method.name, ()))
    ]
    items += [*_runs(connection, model), *_files(connection, model)]
    items += _failures(connection, run) if run else []
    rows = [
        (model.name, item.run, *item[:-1])
        for item in items
        if run is None or item.run in (None, run.name)
    ]
    table = frame(rows, dict.fromkeys(["model", "run", *Item._fields[:-1]], str))
    table.attrs["constant_methods"] = list(constants)
    return table


def for_reading(items: pd.DataFrame) -> pd.DataFrame:
    """Shorten `inventory`'s table for a terminal: a constant method takes one line."""
    is_constant = items["method"].isin(items.attrs["constant_methods"])
    items = items.assign(method=items["method"].mask(is_constant))
    return (
        items[~is_constant | items["kind"].eq("method")].drop(columns=["model", "run"]).fillna("")
    )


def _method(
    connection: sa.Connection, model: Row, method: Row, constants: Sequence[Row]
) -> Iterator[Item]:
    stages = stages_of(connection, model, method.name)
    detail = f"stages: {', '.join(stage.name for stage in stages)}" if stages else None
    if constants:
        detail = "; ".join(filter(None, [f"returns {_returned(constants)}", detail]))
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


def _returned(outputs: Sequence[Row]) -> str:
    """Word a constant method's values. The view `constant_method` has long ones in full."""
    values = [
        repr(row.value)
        if row.dtype == "str"
        else row.value or f"{row.dtype} {row.shape or ''}".strip()
        for row in outputs
    ]
    text = ", ".join(values)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}..."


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
            count = row["iterations"]
            facts = [counted(count, "iteration") if count else "no timed iterations", row["tags"]]
            facts[0] = f"failed ({row['failure']})" if pd.notna(row["failure"]) else facts[0]
            facts.insert(0, "estimated" if row.get("estimated") else None)
            detail = ", ".join(fact for fact in facts if pd.notna(fact))
            yield Item("run", row["run"], detail=detail, run=row["run"])


def _failures(connection: sa.Connection, run: Row) -> list[Item]:
    """Return the runtime's messages of each failure, a row a line."""
    return [
        Item("message", failure.kind, failure.method, detail=line, run=run.name)
        for failure in failures_of(connection, run.id)
        for line in failure.messages.splitlines()
    ]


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
