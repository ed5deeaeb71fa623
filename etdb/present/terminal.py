"""Printing that no name in a file can turn into a command to the terminal, or into a crash."""

import os
import shutil
import sys

from etdb.errors import UsageError
from etdb.urls import without_passwords


def visible(text: str) -> str:
    """Spell out what cannot be seen, such as ESC, a line break or a change of direction."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def terminal_width() -> int:
    return shutil.get_terminal_size(fallback=(80, 24)).columns


def write_out(text: str, encoding: str | None = None) -> None:
    """Write to stdout, by default in its own encoding, spelling out the characters it lacks."""
    try:
        sys.stdout.buffer.write(text.encode(encoding or sys.stdout.encoding, "backslashreplace"))
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes stdout as it exits, and would fail there again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise UsageError(f"stdout: cannot be written: {error.strerror}") from error


def say(line: str = "") -> None:
    """Print one line on stdout."""
    write_out(visible(without_passwords(line)) + "\n")


def remark(label: str, message: str) -> None:
    """Print a message on stderr. It is not wrapped, so that its paths can be copied or searched."""
    lines = map(visible, without_passwords(message).split("\n"))
    sys.stderr.write(f"{label}: " + "\n  ".join(lines) + "\n")
    sys.stderr.flush()
