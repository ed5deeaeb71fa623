"""An embedded SQLite debug database for ExecuTorch. Start with `connect`."""

# Nothing is imported until it is used: this file runs before the command can handle Ctrl-C.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from etdb.database import Database, connect
    from etdb.errors import (
        CheckError,
        ConflictError,
        DatabaseError,
        EtdbError,
        InputError,
        MismatchError,
        MissingExtraError,
        NoDataError,
        OutOfMemoryError,
        RunError,
        UsageError,
    )
    from etdb.ingest.importers.partition_log.collecting import collect_reasons
    from etdb.results import DelegationBreakdown, DelegationInfo, LoadedFile, LoadResult, Node
    from etdb.tapping import tap
else:

    def __getattr__(name):
        from importlib import import_module

        modules = ("errors", "results", "tapping", "database")
        modules += ("ingest.importers.partition_log.collecting",)
        for module in modules if name in __all__ else ():
            if found := getattr(import_module(f"etdb.{module}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'etdb' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__} - {"TYPE_CHECKING"})


__version__ = "0.2.0"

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
    "NoDataError",
    "Node",
    "OutOfMemoryError",
    "RunError",
    "UsageError",
    "collect_reasons",
    "connect",
    "tap",
]
