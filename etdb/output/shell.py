"""Quote a suggested command so that it can be pasted into a shell."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence

from etdb.text.paths import redact


def command_line(name: str, arguments: Sequence[str], options: Sequence[str] = ()) -> str:
    arguments = list(map(redact, arguments))
    words = ["etdb", name, *arguments, *options]
    if any(argument.startswith("-") for argument in arguments):
        words = ["etdb", name, *options, "--", *arguments]
    return shell_line(words)


def shell_line(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """Quote a word. Unprintable characters become byte escapes in $'...', for bash and zsh."""
    code = sys.stdout.encoding
    if word.isprintable() and word.encode(code, "replace").decode(code) == word:
        return shlex.quote(word)
    plain = set(range(0x20, 0x7F)) - set(b"'\\!")
    escaped = (
        chr(byte) if byte in plain else f"\\x{byte:02x}"
        for byte in word.encode("utf-8", "surrogateescape")
    )
    return f"$'{''.join(escaped)}'"
