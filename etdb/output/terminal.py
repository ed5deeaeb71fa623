"""Print untrusted text safely: escape control characters, and hide passwords."""

import os
import shutil
import sys
from typing import TextIO

from etdb.errors import UsageError
from etdb.text.paths import without_passwords


def visible(text: str) -> str:
    """Escape unprintable characters, such as ESC, line breaks and text direction marks."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.split("\n")))


def terminal_width() -> int:
    return shutil.get_terminal_size(fallback=(80, 24)).columns


def safe_lines(text: str) -> list[str]:
    """Split a message into lines, with passwords hidden and control characters escaped."""
    return visible_lines(without_passwords(text)).split("\n")


def write_out(text: str, encoding: str | None = None) -> None:
    """Write to stdout, by default in its own encoding, escaping the characters that it lacks."""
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
    """Write to stderr, ignoring a failure so that the command still does its work."""
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except OSError:
        _drop(sys.stderr)


def drop_stdout() -> None:
    """Point a broken stdout at /dev/null, or Python's flush at exit would fail again."""
    try:
        sys.stdout.flush()
    except OSError:
        _drop(sys.stdout)


def _drop(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(line: str = "") -> None:
    """Print one line on stdout."""
    write_out(visible(without_passwords(line)) + "\n")


def print_labelled(label: str, message: str) -> None:
    """Print `label: message` on stderr, unwrapped so that its paths can be copied."""
    write_err(f"{label}: " + "\n  ".join(safe_lines(message)) + "\n")
