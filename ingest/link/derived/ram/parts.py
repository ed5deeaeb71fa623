"""A part of the RAM, and the stored rows from which the parts are worked out."""

import json
import math
from functools import cached_property
from typing import NamedTuple

import sqlalchemy as sa

from etdb.store.ram import UNKNOWN
from etdb.store.rows import Row, quick_rows
from etdb.values.dtypes import item_size

_MOST_BYTES = 1 << 56

# Every load of a program runs these, and text takes far less time to compile than Core does.
_CALLS = """
SELECT instruction.id, instruction.method_id, kernel, backend
FROM instruction LEFT JOIN delegate ON delegate.id = delegate_id
WHERE instruction.program_id = :id {} ORDER BY instruction.id
"""


class RamPartRow(NamedTuple):
    """The columns of `ram_part`."""

    part: str
    kind: str
    size_bytes: int | None
    basis: str
    reason: str
    allowance_bytes: int | None = None

    def checked(self) -> "RamPartRow":
        """Return the part, as unknown if a damaged file made its size impossible."""
        if all(0 <= (size or 0) < _MOST_BYTES for size in (self.size_bytes, self.allowance_bytes)):
            return self
        return RamPartRow(
            self.part, self.kind, None, UNKNOWN, "the program gives an impossible size"
        )


def own_part(kind: str, size: int | None, basis: str, reason: str) -> RamPartRow:
    """Return a part that belongs to no backend, and so is named by its kind."""
    return RamPartRow(kind, kind, size, basis, reason)


class StoredProgram:
    """Reads the rows of a program, or of one of its methods."""

    def __init__(self, connection: sa.Connection, program_id: int, method_id: int | None) -> None:
        self._connection = connection
        self._program_id = program_id
        self.method_id = method_id

    def rows(self, query: str, table: str = "") -> list[Row]:
        """Run a query for the program `:id`. Its `{}` takes a condition on `table`'s method."""
        only = "" if self.method_id is None else f"AND {table}.method_id = {self.method_id:d}"
        statement = sa.text(query.format(only)).bindparams(id=self._program_id)
        return quick_rows(self._connection, statement)

    @cached_property
    def calls(self) -> list[Row]:
        return self.rows(_CALLS, "instruction")


def tensor_bytes(tensor: Row) -> int | None:
    """Return the size of a row of `program_tensor`, or None if its type is unknown."""
    width = item_size(tensor.dtype)
    return None if width is None else int(width * math.prod(json.loads(tensor.shape)))
