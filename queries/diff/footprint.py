"""How two builds differ in the bytes that they need."""

from __future__ import annotations

from collections.abc import Iterator

import sqlalchemy as sa

from etdb.queries.diff.builds import Change, pair_methods
from etdb.queries.memory.plan import planned_bytes
from etdb.queries.size.answer import total_bytes
from etdb.store.rows import Row


def footprint_changes(
    connection: sa.Connection, base: Row, new: Row, method: str | None
) -> Iterator[Change]:
    """Nothing unless one side has a program."""
    sizes = [total_bytes(connection, model.id) for model in (base, new)]
    if sizes != [None, None]:
        yield Change("size in bytes", *sizes)
    before, after = (
        {name: size for name, size in planned_bytes(connection, model.id).items() if size}
        for model in (base, new)
    )
    for pair in pair_methods(before, after):
        if method is None or method in pair:
            what = f"planned memory of {pair.name} in bytes"
            yield Change(what, before.get(pair.base or ""), after.get(pair.new or ""))
