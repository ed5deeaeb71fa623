"""Read or compute something once for all the answers that need it, as in a report."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from etdb.notes import collect_notes, log_note

Result = TypeVar("Result")

#: Each call's result and notes, by its function and arguments. None outside `sharing`.
_kept: ContextVar[dict[Hashable, tuple[Any, dict[str, int]]] | None] = ContextVar(
    "kept", default=None
)


@contextmanager
def sharing() -> Iterator[None]:
    """Keep the results of `shared` until the outermost such block ends. It must not write."""
    outer = _kept.get()
    token = _kept.set({} if outer is None else outer)
    try:
        yield
    finally:
        _kept.reset(token)


def shared(compute: Callable[..., Result], *arguments: Hashable) -> Result:
    """Return `compute(*arguments)`, which the caller must not change.

    Within `sharing`, a repeated call gives the first one's result, and logs its notes again.
    """
    if (kept := _kept.get()) is None:
        return compute(*arguments)
    key = (compute, *arguments)
    try:
        if key in kept:
            result: Result
            result, notes = kept[key]
        else:
            with collect_notes() as notes:
                result = compute(*arguments)
            kept[key] = result, notes
    finally:
        for message, level in notes.items():
            log_note(level, message)
    return result
