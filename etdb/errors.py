"""The errors that etdb raises on purpose. The command line turns an `EtdbError` into status 2."""

from __future__ import annotations

from typing import TYPE_CHECKING

from etdb.text.paths import redact

if TYPE_CHECKING:
    import pandas as pd


class EtdbError(Exception):
    """The base of etdb's own errors. Its message is written for the user."""


class InputError(EtdbError):
    """An input cannot be loaded: it is missing, empty, truncated, damaged or of no known kind."""

    def __init__(self, file: str, cause: str) -> None:
        super().__init__(file, cause)
        self.file = file
        self.cause = cause

    def __str__(self) -> str:
        return f"{redact(self.file)}: {self.cause}"  # A server's URL can be mistaken for a file.


class MismatchError(InputError):
    """An input is valid, but belongs to another model."""


class ConflictError(InputError):
    """An input is valid, but the model already has different content in the slot that it fills."""


class DatabaseError(EtdbError):
    """The database is missing, locked, damaged, too new, or not an etdb database."""


class MissingExtraError(EtdbError, ImportError):
    """A package that is needed is not installed. The message has the install line."""


class CheckError(AssertionError):
    """A gate of `check`, `diff`, `accuracy` or `run` failed: exit status 1 of the command."""

    def __init__(self, message: str, results: pd.DataFrame | None = None) -> None:
        super().__init__(message)
        #: The answer that the method would have returned.
        self.results = results


class RunError(EtdbError):
    """A program cannot be run here: the runtime lacks something, fails or takes too long."""


class UsageError(EtdbError):
    """An argument is wrong: a name, an option or a query."""


class NoDataError(UsageError):
    """The arguments are fine, but the stored files cannot answer. The message says what to load.

    It is a `UsageError` so that programs which catch that keep working.
    """
