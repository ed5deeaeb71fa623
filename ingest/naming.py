"""Choose the model that a load goes into, and names for new models and runs."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.ingest.importers.base import Input, Matcher, RunImporter
from etdb.ingest.link.facts import read_facts
from etdb.ingest.rows.artifacts import Model, storable
from etdb.notes import note
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.writer import Writer
from etdb.text.arguments import option


def model_for(writer: Writer, inputs: Sequence[Input[Any]], name: str | None) -> Model:
    """Return the model that the inputs belong to, creating it if it is new."""
    ids = {row.name: row.id for row in writer.connection.execute(sa.select(s.model))}
    if name is None:
        folder = next((item.folder for item in inputs if item.folder), None)
        name = as_name(folder or inputs[0].stem or "model")
        if runs := _runs_seeking_model(inputs):
            found = _model_of_runs(writer.connection, runs, ids)
            name = found or free_name(name, ids, next(iter(runs)).span.sha256)
    return Model(ids.get(name) or writer.add(s.model, name=name), name)


def _runs_seeking_model(inputs: Sequence[Input[Any]]) -> dict[Input[Any], Matcher]:
    """Return the runs and their matchers, if the load holds nothing but runs that have one."""
    runs = {item: item.importer for item in inputs if isinstance(item.importer, RunImporter)}
    companions = {kind for importer in runs.values() for kind in importer.companions}
    if not all(importer.is_secondary for importer in runs.values()):
        companions |= {importer.kind for importer in runs.values() if importer.is_secondary}
    runs = {item: importer for item, importer in runs.items() if importer.kind not in companions}
    if any(item not in runs and item.importer.kind not in companions for item in inputs):
        return {}
    matchers = {item: fits for item in runs if (fits := runs[item].matcher(item.content))}
    return matchers if len(matchers) == len(runs) else {}


def _model_of_runs(
    connection: sa.Connection, runs: dict[Input[Any], Matcher], ids: dict[str, int]
) -> str | None:
    """Return the model that holds these runs already, or else the one that they fit."""

    def fits(name: str) -> bool:
        methods = read_facts(connection, ids[name])
        return all(matcher(connection, ids[name], methods) for matcher in runs.values())

    file = next(iter(runs)).name
    is_loading = s.artifact.c.sha256.in_([item.span.sha256 for item in runs])
    holding = set(connection.scalars(sa.select(s.artifact.c.model_id).where(is_loading)))
    found = [name for name in ids if ids[name] in holding] or list(filter(fits, ids))
    if len(found) == 1 and ids[found[0]] in holding and not read_facts(connection, ids[found[0]]):
        for name in filter(fits, ids):
            note(f"{file} also fits model {name!r}; {option('model')} adds it there")
    if len(found) > 1:
        raise UsageError(
            f"{file} fits several models: {listed(sorted(found))}. Name one with {option('model')}"
        )
    if ids and not found:
        note(f"{file} fits none of the stored models, so it starts a new one")
    return found[0] if found else None


def as_name(text: str) -> str:
    return storable(text).replace("@", "_")


def free_name(name: str, taken: Collection[str], sha256: str) -> str:
    """Return `name`, with as much of the hash as it takes to be new."""
    choices = [name, *(f"{name}-{sha256[:length]}" for length in range(6, 65))]
    return next(choice for choice in choices if choice not in taken)
