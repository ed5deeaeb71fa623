"""An embedded SQLite debug database for ExecuTorch. Start with `connect`."""

from etdb.database import Database, connect
from etdb.errors import (
    ConflictError,
    DatabaseError,
    EtdbError,
    InputError,
    MismatchError,
    UsageError,
)
from etdb.results import DelegationBreakdown, DelegationInfo, LoadedFile, LoadResult

__version__ = "0.1.0"

__all__ = [
    "ConflictError",
    "Database",
    "DatabaseError",
    "DelegationBreakdown",
    "DelegationInfo",
    "EtdbError",
    "InputError",
    "LoadResult",
    "LoadedFile",
    "MismatchError",
    "UsageError",
    "connect",
]
