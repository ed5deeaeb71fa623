"""Where the `etdb` command and `python -m etdb` start and end."""

import atexit
import os
import sys
from contextlib import suppress


def start() -> None:
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # Handlers that are registered later run before it.
    try:
        from etdb.cli import main

        main(prog_name="etdb")
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except SystemExit as ending:
        statuses += [ending.code] if isinstance(ending.code, int) else []
        raise


def _leave(statuses: list[int]) -> None:
    """Python would go on to free every object of pandas and SQLAlchemy, to no purpose."""
    for status in statuses:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


if __name__ == "__main__":
    start()
