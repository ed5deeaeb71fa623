"""Where the `etdb` command and `python -m etdb` start and end.

Ctrl-C is not handled until `start` runs, so import as little as possible before it.
"""

import atexit
import os
import sys

_INTERRUPTED = 130


def start() -> None:
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # Handlers that are registered later run before it.
    try:
        _run()
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None
    except SystemExit as ending:
        statuses += [ending.code] if isinstance(ending.code, int) else []
        raise


def _run() -> None:
    import signal

    # An import can swallow KeyboardInterrupt or disguise it, and there is nothing to undo yet.
    usual = signal.getsignal(signal.SIGINT)
    if usual is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(_INTERRUPTED))
    from etdb.cli import main

    signal.signal(signal.SIGINT, usual)
    main(prog_name="etdb")


def _leave(statuses: list[int]) -> None:
    """Python would go on to free every object of pandas and SQLAlchemy, to no purpose."""
    from contextlib import suppress

    for status in statuses:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


if __name__ == "__main__":
    start()
