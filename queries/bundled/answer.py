"""Read the test cases and attachments of a bundled program."""

import math
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.options import require_choice
from etdb.output.destination import Output, expendable_columns
from etdb.queries.bundled import TESTS_BY
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row, rows_with
from etdb.values.frames import frame
from etdb.values.literals import parse_scalar

_VALUE_COLUMNS = {
    "method": str,
    "test_case": int,
    "role": str,
    "position": int,
    "dtype": str,
    "shape": str,
    "mean": float,
    "value": object,
    "nan_count": int,
    "infinity_count": int,
    "tensor_id": int,
}


def tests(connection: sa.Connection, name: str | None, by: str, method: str | None) -> pd.DataFrame:
    require_choice("by", by, TESTS_BY)
    model, _ = names.find(connection, name)
    bundles = (
        sa.select(s.artifact_part.c.artifact_id)
        .join(s.artifact)
        .where(s.artifact.c.model_id == model.id, s.artifact_part.c.kind == "tests")
        .where(s.artifact_part.c.is_stored)
    )
    bundle_id = connection.scalar(bundles)
    if bundle_id is None:
        raise NoDataError(f"model {model.name!r} has no test sets; load its bundled program")
    methods = {row.id: row.name for row in names.methods_of(connection, model.id, method)}
    if by == "attachment":
        owners: dict[int | None, str | None] = {**methods, **({} if method else {None: None})}
        return _attachments(connection, bundle_id, owners)
    return _values(connection, bundle_id, methods)


def _values(connection: sa.Connection, bundle_id: int, methods: dict[int, str]) -> pd.DataFrame:
    query = (
        sa.select(s.tensor, s.test_case.c.method_id, s.test_case.c.position.label("case"))
        .join(s.test_case)
        .where(s.test_case.c.artifact_id == bundle_id)
        .order_by(s.tensor.c.id)
    )
    rows = [
        (
            *(methods[row.method_id], row.case, row.kind, row.position, row.dtype, row.shape),
            _mean(row),
            None if row.literal is None else parse_scalar(row.dtype, row.literal),
            *(row.nan_count, row.infinity_count, row.id),
        )
        for row in connection.execute(query)
        if row.method_id in methods
    ]
    return frame(rows, _VALUE_COLUMNS)


def _mean(tensor: Row) -> float | None:
    """Return the mean, or NaN if an element is not finite: the stored mean skips those."""
    return math.nan if tensor.nan_count or tensor.infinity_count else tensor.mean_value


def _attachments(
    connection: sa.Connection, bundle_id: int, owners: dict[int | None, str | None]
) -> pd.DataFrame:
    rows = [
        (owners[row.method_id], row.name, row.kind, parse_scalar(row.kind, row.literal))
        for row in rows_with(connection, s.attachment.c.artifact_id, bundle_id)
        if row.method_id in owners
    ]
    return frame(rows, {"method": str, "key": str, "kind": str, "value": object})


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    zeros = [name for name in frame.columns if name.endswith("_count") and not frame[name].any()]
    output.show(frame, expendable_columns(frame, options["by"], [*zeros, "tensor_id"]))
