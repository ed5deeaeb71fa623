"""Text as terminals wrap it, and as people and CI then copy it."""

import textwrap


def at_characters(line, width):
    return [line[start : start + width] for start in range(0, len(line), width)]


def as_tmux(line, width):
    return [part.rstrip() for part in at_characters(line, width)]


def padded(line, width):
    return [part.ljust(width) for part in at_characters(line, width)]


def at_words(line, width):
    return textwrap.wrap(line, width)


def at_whole_words(line, width):
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)


def as_fold(line, width):
    """As `fold -s` does: after the last space that fits, which stays on its line."""
    parts = []
    while len(line) > width:
        end = line.rfind(" ", 0, width) + 1 or width
        parts.append(line[:end])
        line = line[end:]
    return [*parts, line]


WRAPS = [at_characters, as_tmux, padded, at_words, at_whole_words, as_fold]
COPIES = [
    "{line}\n",
    "{line}\r\n",
    "\x1b[32m{line}\x1b[0m\n",
    "2026-03-01T10:00:{second:02}.1234567Z {line}\n",
    "[10:00:{second:02}] {line}\r\n",
    "export-1  | {line}\n",
    "{line}  \n",
]


def wrapped(text, wrap, width, copy=COPIES[0]):
    lines = [part for line in text.splitlines() for part in wrap(line, width) or [""]]
    return "".join(copy.format(line=line, second=n % 60) for n, line in enumerate(lines))
