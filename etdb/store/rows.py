"""The type of a row that was read."""

from typing import Any, TypeAlias

#: SQLAlchemy's `Row`, whose type parameters differ between the releases that etdb supports.
Row: TypeAlias = Any
