"""Start and end the `etdb` command and `python -m etdb`."""

import atexit
import gc
import os
import sys

_NO_ANSWER, _INTERRUPTED = 2, 130
OBJECTS_BETWEEN_COLLECTIONS = 2_000_000


def start() -> None:
    # Imports and loads make many objects and little garbage. `make bench` needs both tricks.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    statuses: list[int] = []
    atexit.register(_fast_exit, statuses)  # Handlers that are registered later run before it.
    try:
        from etdb.cli import main

        main(prog_name="etdb")
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None
    except SystemExit as ending:
        statuses += [ending.code] if isinstance(ending.code, int) else []
        raise
    except Exception as error:  # Python would exit with status 1, which means a failed gate.
        statuses.append(_NO_ANSWER)
        try:
            _report(error)
        finally:
            raise SystemExit(_NO_ANSWER)


def _report(error: Exception) -> None:
    """Print an error that no command handled: a bug, or an import that failed."""
    from etdb.errors import lack_of_memory

    if (explained := lack_of_memory(error)) is None:
        sys.excepthook(type(error), error, error.__traceback__)
    message = explained or "etdb failed unexpectedly; the traceback above shows where"
    sys.stderr.write(f"error: {message}\n")


def _fast_exit(statuses: list[int]) -> None:
    """Exit without freeing every object of pandas and SQLAlchemy, which takes long."""
    from contextlib import suppress

    for status in statuses:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


if __name__ == "__main__":
    start()
