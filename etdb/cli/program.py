"""What surrounds every command: notes, errors and exit statuses."""

import atexit
import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from etdb.errors import EtdbError
from etdb.notes import logger
from etdb.present.terminal import remark
from etdb.urls import without_passwords

GATE_FAILED = 1
BAD_INPUT = 2
# As a shell reports SIGINT and SIGPIPE. Click would give 1, which is kept for a failed gate.
INTERRUPTED = 130
PIPE_CLOSED = 141


class Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they are met, not the alphabet's."""
        return list(self.commands)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        # At exit Python scans every object of pandas and SQLAlchemy for cycles, to no purpose.
        atexit.register(gc.freeze)
        return super().__call__(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _notes_on_stderr():
                return super().invoke(ctx)
        except EtdbError as error:
            remark("error", str(error))
            ctx.exit(BAD_INPUT)
        except click.UsageError as error:
            message = error.format_message()
            if without_passwords(message) == message:
                raise
            raise click.UsageError(without_passwords(message), error.ctx) from None
        except KeyboardInterrupt:
            click.echo("\ninterrupted", err=True)
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            ctx.exit(PIPE_CLOSED)


def fail_gate(message: str) -> NoReturn:
    """End a command that ran as it should, and found what it was asked to guard against."""
    remark("failed", message)
    click.get_current_context().exit(GATE_FAILED)


class _NoteHandler(logging.Handler):
    """Prints each note once, however many of a command's queries make it."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._said:
            self._said.add(message)
            remark("warning" if record.levelno >= logging.WARNING else "note", message)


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
