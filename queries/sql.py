"""Run the user's own SQL."""

import re
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from etdb.errors import UsageError
from etdb.store import Store, gaps
from etdb.values.frames import frame

_COMPARISONS = re.compile(r"(?i)\b(comparison|node_result)\b")
_NEW_IN_COMPARISONS = re.compile(r"(?i)\b(headline|blame)\b")


def sql(store: Store, query: str, params: Mapping[str, Any] | Sequence[Any] | None) -> pd.DataFrame:
    """Run one read-only statement. No value changes its type on the way into the frame."""
    with store.reading() as connection:
        engine = import_module(f"etdb.store.{connection.dialect.name}.user_query")
        names, rows = engine.run_query(connection, query, _without_numpy(params) or ())
        if _COMPARISONS.search(query) and _NEW_IN_COMPARISONS.search(" ".join([query, *names])):
            gaps.tell_of_comparisons(connection)
    if not names:
        raise UsageError("the query is empty")
    # Keyed by position, since a join can give two columns the same name.
    kinds = {str(index): _kind(row[index] for row in rows) for index in range(len(names))}
    return frame(rows, kinds).set_axis(names, axis="columns")


def _without_numpy(params: Any) -> Any:
    """Convert NumPy values, which SQLite would bind as blobs that silently match no row."""
    if isinstance(params, Mapping):
        return {name: _without_numpy(value) for name, value in params.items()}
    if isinstance(params, list | tuple):
        return [_without_numpy(value) for value in params]
    return params.tolist() if isinstance(params, np.generic | np.ndarray) else params


def _kind(values: Iterable[object]) -> type:
    kinds = {type(value) for value in values if value is not None}
    return kinds.pop() if len(kinds) == 1 else object
