"""Print a command's notes and errors, and choose its exit status."""

import io
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.exceptions import Exit

from etdb.errors import CheckError, EtdbError, explaining_lack_of_memory
from etdb.notes import logger
from etdb.output.terminal import drop_stdout, print_labelled, safe_lines, write_err
from etdb.text.arguments import options_as_flags

if TYPE_CHECKING:
    import pandas as pd

GATE_FAILED = 1
BAD_INPUT = 2
# The shell's statuses for SIGINT and SIGPIPE. Click would use 1, which means a failed gate.
INTERRUPTED = 130
PIPE_CLOSED = 141


class ErrorHandlingGroup(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        _replace_closed_streams()
        return super().__call__(*arguments, **options)

    def make_context(self, *arguments: Any, **options: Any) -> click.Context:
        with _errors_as_exit_statuses():
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        with _errors_as_exit_statuses(), _notes_on_stderr(), options_as_flags():
            return super().invoke(ctx)


def _replace_closed_streams() -> None:
    """Open /dev/null for a stream closed with `>&-`, or the next file would get its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode, errors="replace"))  # noqa: SIM115


@contextmanager
def _errors_as_exit_statuses() -> Iterator[None]:
    """Turn each expected error into a message and an exit status. A bug keeps its traceback."""
    try:
        with explaining_lack_of_memory():
            yield
    except KeyboardInterrupt:
        write_err("\ninterrupted\n")
        raise Exit(INTERRUPTED) from None
    except EtdbError as error:
        print_labelled("error", str(error))
        raise Exit(BAD_INPUT) from None
    except EOFError as error:  # Click would hide it, and exit with status 1.
        raise RuntimeError("an input ended unexpectedly") from error
    except click.ClickException as error:
        text = io.StringIO()  # Click's message may quote a password or an escape sequence.
        error.show(text)
        write_err("\n".join(safe_lines(text.getvalue())))
        raise Exit(BAD_INPUT) from None
    except OSError as error:  # For example, a full disk, or `--help` into a closed pipe.
        drop_stdout()
        if isinstance(error, BrokenPipeError):
            raise Exit(PIPE_CLOSED) from None
        prefix = f"{error.filename}: " if error.filename else ""
        print_labelled("error", f"{prefix}{error.strerror or error}")
        raise Exit(BAD_INPUT) from None


def show_gated(ask: Callable[[], "pd.DataFrame"], show: Callable[["pd.DataFrame"], None]) -> None:
    """Show an answer. If it fails its gate, still show it, and then exit with status 1."""
    try:
        show(ask())
    except CheckError as error:
        if error.results is not None:
            show(error.results)
        print_labelled("failed", str(error).partition("\n")[0])
        click.get_current_context().exit(GATE_FAILED)


class _NoteHandler(logging.Handler):
    """Print each note once, even if several queries log it."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._printed:
            self._printed.add(message)
            print_labelled("warning" if record.levelno >= logging.WARNING else "note", message)


@contextmanager
def _notes_on_stderr() -> Iterator[None]:
    handler, level, propagate = _NoteHandler(), logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Or a library that sets up logging would print each note again.
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
