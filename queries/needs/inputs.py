"""List the inputs and outputs of a program's methods, with their layout and their memory."""

import re

import pandas as pd
import sqlalchemy as sa

from etdb.output.cells import rows_of
from etdb.queries.catalog.models import inventory
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.store.views import view
from etdb.values.frames import frame

_COLUMNS = {
    "method": str,
    "kind": str,
    "position": int,
    "name": str,
    "dtype": str,
    "shape": str,
    "bounds": str,
    "layout": str,
    "memory": str,
}


def inputs_and_outputs(connection: sa.Connection, model: Row, method: str | None) -> pd.DataFrame:
    c = view("method_io").c
    query = sa.select(*c).where(c.model_id == model.id)
    found = [row for row in connection.execute(query) if method in (None, row.method)]
    # The inventory has the graph's names and symbolic sizes.
    items = rows_of(inventory(connection, model.name))
    declared = grouped(((item["method"], item["kind"]), item) for item in items)
    rows = []
    for row in sorted(found, key=lambda row: (row.method, row.kind, row.position)):
        item = declared[row.method, row.kind][row.position]
        bounds = _bounds(connection, row, item["shape"]) if row.is_dynamic else None
        described = item["name"], row.dtype, item["shape"], bounds, row.layout, row.memory
        rows.append((row.method, row.kind, row.position, *described))
    return frame(rows, _COLUMNS)


def _bounds(connection: sa.Connection, row: Row, symbolic_shape: str | None) -> str:
    """Word the largest shape that the program accepts, and the range of each size in the graph."""
    y = s.symbol.c
    query = (
        sa.select(y.name, y.lower_bound, y.upper_bound)
        .join(s.stage)
        .where(s.stage.c.method_id == row.method_id, s.stage.c.is_linked)
        .where(y.name.in_(re.findall(r"\w+", symbolic_shape or "")))
    )
    ranges = [
        f"{name} from {lower} to {upper}"
        for name, lower, upper in sorted(connection.execute(query))
        if lower is not None and upper is not None
    ]
    return "; ".join([f"at most {row.shape}", *ranges])
