"""A stored stage as PyTorch needs it: its graph, its weights, and its arguments for one case."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from etdb.accuracy.device import evaluate as ev
from etdb.accuracy.device.stored_graph import StoredGraph, read_graph
from etdb.errors import NoDataError
from etdb.queries.catalog.contents import array_of
from etdb.store import schema as s
from etdb.store.labels import HELD_KINDS
from etdb.store.rows import Row


class UnknownValueError(NoDataError):
    def __init__(self, value: ev.Unknown) -> None:
        super().__init__(f"the graph cannot be evaluated: {value.why}")
        self.value = value


class Stage:
    def __init__(
        self, connection: sa.Connection, stage: Row, stored: StoredGraph | None = None
    ) -> None:
        self.id, self.method_id = stage.id, stage.method_id
        self.stored = stored or read_graph(connection, stage.id)
        method = sa.select(s.method.c.name).where(s.method.c.id == stage.method_id)
        self.method: str = connection.execute(method).scalar_one()
        self._connection = connection
        query = sa.select(s.tensor).join(s.value, s.value.c.id == s.tensor.c.value_id)
        rows = connection.execute(query.where(s.value.c.stage_id == stage.id))
        #: The rows of `tensor` that hold its weights, by qualified name.
        self.tensors = {row.name: row for row in rows}
        self._loaded: dict[tuple[object, ...], Any] = {}
        self._arguments = self.stored.top_level("input", *HELD_KINDS)
        outputs = self.stored.top_level("output")
        #: What the caller gets, as opposed to updated buffers.
        self.outputs = [row for row in outputs if row.output_role in (None, "user_output")]
        self.has_state = any(row.output_role == "buffer_mutation" for row in outputs)

    def weight(self, name: str) -> Any:
        """Return a weight, which is read only once. It is `Unknown` if it is not stored."""
        row = self.tensors.get(name)
        if row is None:
            return ev.Unknown(f"{name} is not stored")
        key = (row.blob_id, row.dtype, row.shape, row.literal)  # Tied weights share their bytes.
        if key not in self._loaded:
            array = array_of(self._connection, row)
            self._loaded[key] = (
                ev.to_torch(array, row.dtype) if row.literal is None else array.item()
            )
        return self._loaded[key]

    def forget_weights(self) -> None:
        """Free the weights that nothing else refers to."""
        self._loaded.clear()

    def arguments(
        self, case: Sequence[Any], wanted: Collection[str], in_float: Collection[str] = ()
    ) -> list[Any]:
        """Return the graph's arguments for a case. Of the weights, only those `wanted` are read."""
        pending = iter(case)
        arguments = []
        for value in self._arguments:
            if value.kind == "input":
                arguments.append(_as_argument(next(pending), value))
            else:
                is_wanted = str(value.id) in wanted
                arguments.append(self.weight(value.qualified_name) if is_wanted else None)
                if str(value.id) in in_float and ev.is_tensor(arguments[-1]):
                    arguments[-1] = arguments[-1].float()
        return arguments


def _as_argument(given: Any, value: Row) -> Any:
    return ev.to_torch(given, value.dtype) if isinstance(given, np.ndarray) else given


def unchanged(node: object, results: list[Any]) -> list[Any]:
    """An observer for `evaluate` that changes nothing."""
    return results


def require_known(values: list[Any]) -> list[Any]:
    """Return the values, or raise an error that names the operator that kept one unknown."""
    for value in values:
        if isinstance(value, ev.Unknown):
            raise UnknownValueError(value)
    return values
