"""Find the models that are builds of the same network, for answers that are given one name."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import sqlalchemy as sa

from etdb.notes import note
from etdb.queries.choice import among
from etdb.store import schema as s
from etdb.store.rows import grouped
from etdb.store.views import view
from etdb.text.words import joined

#: More than this many make a chart that is hard to read. A CI database may hold hundreds.
_MOST_BUILDS = 6


def unnamed_builds(connection: sa.Connection, model_id: int, named: Sequence[str]) -> list[str]:
    """Return the model's latest other builds that are not in `named`, and note why they belong."""
    taken = {name.partition("@")[0] for name in named}
    found = [pair for pair in _related(connection, model_id) if pair[1] not in taken]
    kept = found[-_MOST_BUILDS:]
    for shared, own in grouped(kept).items():
        verb = "is here as it has" if len(own) == 1 else "are here as they have"
        note(f"{joined(own)} {verb} the same {shared} as {named[0]}")
    if len(kept) < len(found):
        note(f"these are the last {len(kept)} of {len(found):,} such builds to be loaded")
    return [name for _, name in kept]


def _related(connection: sa.Connection, model_id: int) -> list[tuple[str, str]]:
    """Return what each other build shares with the model, and its name, in the order of loading.

    A build has a test case with the same inputs and expected outputs, as those of one
    `Database.profile` do, or else exactly the same modules, inputs and outputs.
    """
    cases = _test_cases(connection)
    interfaces = _interfaces(connection)
    alike = [id_ for id_, own in interfaces.items() if own == interfaces.get(model_id)]
    modules = _modules(connection, alike)
    found = []
    for id_, name in connection.execute(sa.select(*s.model.c["id", "name"]).order_by("id")):
        if id_ == model_id:
            continue
        if cases[id_] & cases[model_id]:
            found.append(("test case", name))
        elif id_ in modules and modules[id_] == modules.get(model_id):
            found.append(("modules, inputs and outputs", name))
    return found


def _test_cases(connection: sa.Connection) -> dict[int, set[Hashable]]:
    """Identify each model's test cases that have expected outputs, by their content."""
    t = s.tensor.c
    query = sa.select(s.method.c.model_id, t.test_case_id)
    query = query.add_columns(*t["kind", "position", "dtype", "shape", "literal"], s.blob.c.sha256)
    tables = s.tensor.join(s.test_case).join(s.method).outerjoin(s.blob, s.blob.c.id == t.blob_id)
    rows = connection.execute(query.select_from(tables))
    found: dict[int, set[Hashable]] = defaultdict(set)
    cases: dict[tuple[int, int], list[Any]] = grouped(
        ((row.model_id, row.test_case_id), row[2:]) for row in rows
    )
    for (model_id, _), tensors in cases.items():
        is_stored = all(literal or digest for *_, literal, digest in tensors)
        if is_stored and any(kind == "expected_output" for kind, *_ in tensors):
            found[model_id].add(frozenset(tensors))
    return found


def _interfaces(connection: sa.Connection) -> dict[int, set[Hashable]]:
    """Give the shapes of each model's inputs and outputs. Quantization may change their types."""
    c = view("method_io").c
    rows = connection.execute(sa.select(c.model_id, c.method, c.kind, c.position, c.shape))
    return {id_: set(own) for id_, own in grouped((row[0], row[1:]) for row in rows).items()}


def _modules(connection: sa.Connection, model_ids: list[int]) -> dict[int, set[str]]:
    c = s.module.c
    query = sa.select(c.model_id, c.path).where(among(c.model_id, model_ids), c.path != "")
    rows = connection.execute(query)
    return {id_: set(paths) for id_, paths in grouped((id_, path) for id_, path in rows).items()}
