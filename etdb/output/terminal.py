"""Printing that no name in a file can turn into a command to the terminal, or into a crash."""

import os
import shutil
import sys
from typing import TextIO

from etdb.errors import UsageError
from etdb.text.paths import without_passwords


def visible(text: str) -> str:
    """Spell out what cannot be seen, such as ESC, a line break or a change of direction."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.split("\n")))


def terminal_width() -> int:
    return shutil.get_terminal_size(fallback=(80, 24)).columns


def safe_lines(text: str) -> list[str]:
    """The lines of a message, which may quote anything that the user typed."""
    return visible_lines(without_passwords(text)).split("\n")


def write_out(text: str, encoding: str | None = None) -> None:
    """Write to stdout, by default in its own encoding, spelling out the characters it lacks."""
    rest = memoryview(text.encode(encoding or sys.stdout.encoding, "backslashreplace"))
    try:
        while rest:  # With PYTHONUNBUFFERED, a write can stop short without an error.
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        drop_stdout()
        raise UsageError(f"stdout: cannot be written: {error.strerror}") from error


def write_err(text: str) -> None:
    """Write to stderr. If nobody can read it, the command still does its work."""
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except OSError:
        _drop(sys.stderr)


def drop_stdout() -> None:
    """Python flushes the stream as it exits, and would fail there again."""
    try:
        sys.stdout.flush()
    except OSError:
        _drop(sys.stdout)


def _drop(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(line: str = "") -> None:
    """Print one line on stdout."""
    write_out(visible(without_passwords(line)) + "\n")


def remark(label: str, message: str) -> None:
    """Print a message on stderr. It is not wrapped, so that its paths can be copied or searched."""
    write_err(f"{label}: " + "\n  ".join(safe_lines(message)) + "\n")
