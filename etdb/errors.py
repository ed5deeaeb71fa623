"""The errors that etdb raises on purpose. The command line turns an `EtdbError` into status 2."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager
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
    """A program cannot be run here: the runtime lacks something, fails or takes too long.

    If the runtime had begun to load the program, a failed run is stored, and the message names it.
    """


class OutOfMemoryError(EtdbError, MemoryError):
    """The process could not get the memory that the work needs."""


class UsageError(EtdbError):
    """An argument is wrong: a name, an option or a query."""


class NoDataError(UsageError):
    """The arguments are fine, but the stored files cannot answer. The message says what to load.

    It is a `UsageError` so that programs which catch that keep working.
    """


#: How libraries that raise no `MemoryError` say it: torch, C++, the dynamic loader and libpq.
_OUT_OF_MEMORY = (
    *("DefaultCPUAllocator:", "std::bad_alloc", "failed to map segment from shared object"),
    *("out of memory for query result", "cannot allocate memory for"),
)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error, or one that it was raised from, is a failure to allocate."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    # etdb's own messages may quote the user's text.
    is_foreign = not isinstance(error, EtdbError | CheckError)
    if is_foreign and any(words in str(error).partition("\n")[0] for words in _OUT_OF_MEMORY):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)


def lack_of_memory(error: BaseException) -> OutOfMemoryError | None:
    """Return a failure to allocate as etdb's own error, or None if it is another error."""
    if isinstance(error, OutOfMemoryError):
        return error
    if not is_out_of_memory(error):
        return None
    detail = str(error).strip().partition("\n")[0]
    said = f" ({detail})" if detail else ""
    advice = "Free some, or raise the limit of the container or of `ulimit -v`"
    return OutOfMemoryError(f"etdb ran out of memory{said}. {advice}")


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    """Turn any library's failure to allocate into an `OutOfMemoryError`.

    Use it only around a whole command or method. Further in, code that goes on after an
    `EtdbError` would take it for a part that cannot be answered, and give a partial answer.
    """
    try:
        yield
    except Exception as error:
        explained = lack_of_memory(error)
        if explained is None or explained is error:
            raise
        raise explained from error
