"""What every check shares: the model that it is about, and the form of its result."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import sqlalchemy as sa

from etdb.queries.catalog.builds import read_methods
from etdb.queries.delegation.placement import Placement, read_placements
from etdb.store import names
from etdb.store.rows import Row

UNKNOWN_NUMBER = "an unknown number; `etdb delegation` says why"


class Result(NamedTuple):
    check: str
    passed: bool
    found: str


@dataclass
class Subject:
    """The model that is checked, or one method of it."""

    connection: sa.Connection
    name: str | None
    method: str | None

    @cached_property
    def model(self) -> Row:
        return names.find(self.connection, self.name)[0]

    @cached_property
    def methods(self) -> list[Row]:
        rows = read_methods(self.connection, [self.model.id])
        return [row for row in rows if self.method in (None, row.method)]

    @cached_property
    def placements(self) -> list[Placement]:
        return read_placements(self.connection, self.name, self.method)

    def require_method(self) -> None:
        """Raise an error if the model has no method of the given name."""
        names.methods_of(self.connection, self.model.id, self.method)
