"""An embedded SQLite debug database for ExecuTorch. Start with `connect`."""

from etdb.collecting import collect_reasons
from etdb.database import Database, connect
from etdb.errors import (
    CheckError,
    ConflictError,
    DatabaseError,
    EtdbError,
    InputError,
    MismatchError,
    MissingExtraError,
    RunError,
    UsageError,
)
from etdb.results import DelegationBreakdown, DelegationInfo, LoadedFile, LoadResult, Node

__version__ = "0.1.0"

__all__ = [
    "CheckError",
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
    "MissingExtraError",
    "Node",
    "RunError",
    "UsageError",
    "collect_reasons",
    "connect",
]
