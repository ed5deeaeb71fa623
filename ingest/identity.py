"""Which model a load goes into, and the rows that say where its content came from."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.ingest.importers.etdump.patterns import find_patterns
from etdb.ingest.inputs import Input
from etdb.ingest.link.facts import read_facts
from etdb.ingest.link.runs.recognition import recognise
from etdb.ingest.link.runs.vela_matching import could_be_of
from etdb.ingest.records.dump import Dump
from etdb.ingest.records.recording import Snapshots
from etdb.ingest.records.vela import Estimate
from etdb.ingest.request import Request, storable
from etdb.notes import note
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.writer import Writer


class Model(NamedTuple):
    id: int
    name: str


def model_for(writer: Writer, inputs: Sequence[Input], request: Request) -> Model:
    """The model that the inputs belong to, which is created if it is new."""
    ids = {row.name: row.id for row in writer.connection.execute(sa.select(s.model))}
    name = request.model
    if name is None:
        folder = next((item.folder for item in inputs if item.folder), None)
        name = as_name(folder or inputs[0].stem or "model")
        # Nothing in an msprobe dump or a capture tells which build it is of.
        runs = [item for item in inputs if item.is_run and not isinstance(item.content, Snapshots)]
        # These lie among Vela's files, and do not make a model of their own.
        beside = ("partition_log", "tosa") if any(run.kind == "vela" for run in runs) else ()
        if all(item in runs or item.kind in beside for item in inputs):
            name = _home_of_dumps(writer.connection, runs, ids) or free_name(name, ids, runs[0])
    return Model(ids.get(name) or writer.add(s.model, name=name), name)


def _home_of_dumps(
    connection: sa.Connection, dumps: Sequence[Input], ids: dict[str, int]
) -> str | None:
    """The model that holds these dumps already, or else the one that they fit."""
    holders = sa.select(s.run.c.model_id).where(
        s.run.c.sha256.in_([item.span.sha256 for item in dumps])
    )
    holding = set(connection.scalars(holders))
    homes = [name for name in ids if ids[name] in holding] or _fitted(connection, dumps, ids)
    if len(homes) == 1 and ids[homes[0]] in holding and not read_facts(connection, ids[homes[0]]):
        for name in _fitted(connection, dumps, ids):
            note(f"{dumps[0].name} also fits model {name!r}; --model adds it there")
    if len(homes) > 1:
        raise UsageError(
            f"{dumps[0].name} fits several models: {listed(sorted(homes))}. Name one with --model"
        )
    if ids and not homes:
        note(f"{dumps[0].name} fits none of the stored models, so it starts a new one")
    return homes[0] if homes else None


def _fitted(connection: sa.Connection, dumps: Sequence[Input], ids: dict[str, int]) -> list[str]:
    recordings = [
        [pattern.observed() for pattern in find_patterns(item.content) if pattern.kind == "execute"]
        for item in dumps
        if isinstance(item.content, Dump)
    ]

    estimates = [item.content for item in dumps if isinstance(item.content, Estimate)]

    def fits(model_id: int) -> bool:
        if not all(could_be_of(connection, estimate, model_id) for estimate in estimates):
            return False
        methods = read_facts(connection, model_id)
        verdicts = [recognise(recording, methods) for recording in recordings]
        return all(
            any(verdict.candidates for verdict in run) and not any(v.misfit for v in run)
            for run in verdicts
        )

    return [name for name, model_id in ids.items() if fits(model_id)]


def as_name(text: str) -> str:
    return storable(text).replace("@", "_")


def free_name(name: str, taken: Collection[str], item: Input) -> str:
    return name_with_hash(name, taken, item.span.sha256)


def name_with_hash(name: str, taken: Collection[str], sha256: str) -> str:
    """`name`, with as much of the hash as it takes to be new."""
    options = [name, *(f"{name}-{sha256[:length]}" for length in range(6, 65))]
    return next(option for option in options if option not in taken)


def artifact_for(writer: Writer, model: Model, item: Input, run_id: int | None = None) -> int:
    """The input's row, which is created if it is new."""
    file = item.log_path or item.span.path
    path = None if file is None else storable(str(file))
    known = writer.connection.execute(
        sa.select(s.artifact).where(
            s.artifact.c.model_id == model.id, s.artifact.c.sha256 == item.span.sha256
        )
    ).first()
    if known is not None:
        return int(known.id)
    return writer.add(
        s.artifact,
        model_id=model.id,
        run_id=run_id,
        kind=item.kind,
        path=path,
        sha256=item.span.sha256,
        size_bytes=item.span.size,
        loaded_at=datetime.now(timezone.utc).isoformat(timespec="microseconds"),
    )


def describe_artifact(connection: sa.Connection, artifact_id: int) -> str:
    row = connection.execute(sa.select(s.artifact).where(s.artifact.c.id == artifact_id)).one()
    if row.kind.startswith("live"):
        return "a live ETRecord" if row.kind == "live_etrecord" else "a live object"
    return f"the {row.kind} {Path(row.path).name if row.path else 'from memory'}"
