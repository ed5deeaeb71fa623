"""The user's command: its words, its placeholders, and the options that go with them."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from etdb.errors import UsageError
from etdb.runner.options import RunOptions
from etdb.text.arguments import option

_PLACEHOLDER = re.compile(
    r"\{(program|etdump|inputs|outputs|data|debug_buffer|method|iterations|threads)\}"
)
#: A method's name comes from the program, and ssh and adb hand their words to a shell.
_PLAIN_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


class RunnerCommand:
    def __init__(self, given: str | Sequence[str | os.PathLike[str]]) -> None:
        self._words = _split(given) if isinstance(given, str) else list(map(os.fsdecode, given))
        if not self._words or not self._words[0] or any("\0" in word for word in self._words):
            raise UsageError(f"{option('runner')} needs a command, not {given!r}")
        self._placeholders = {name for word in self._words for name in _PLACEHOLDER.findall(word)}

    @property
    def name(self) -> str:
        """The executable's name. The other words are never stored, as they may hold a password."""
        return Path(self._words[0]).name

    def has(self, *placeholders: str) -> bool:
        """Return whether the command has any of these placeholders."""
        return not self._placeholders.isdisjoint(placeholders)

    def words(self, values: Mapping[str, str]) -> list[str]:
        """Return the words with their placeholders filled. A value never adds a word."""
        if self.has("method") and not _PLAIN_NAME.fullmatch(values["method"]):
            raise UsageError(
                f"the method's name {values['method']!r} is not safe to put in a command; "
                "write it there yourself, in place of {method}"
            )
        return [_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in self._words]

    def check(self, options: RunOptions) -> None:
        """Refuse the options that could not reach the runner."""
        if options.intermediates:
            raise UsageError(
                f"{option('intermediates')} cannot make your runner log values; turn that on in "
                "its command, and have it write its debug buffer to {debug_buffer}"
            )
        if options.tokens.are_given:
            raise UsageError("your runner chooses the tokens, so give the prompt in its command")
        carriers = [
            (option("inputs", flag="--input"), bool(options.inputs), "inputs"),
            (option("iterations"), options.iterations is not None, "iterations"),
            (option("threads"), options.threads is not None, "threads"),
            (f"{option('rtol')} or {option('atol')}", not options.tolerance.is_default, "outputs"),
        ]
        for name, is_given, placeholder in carriers:
            if is_given and not self.has(placeholder):
                raise UsageError(f"{name} has no effect unless the command has {{{placeholder}}}")
        if self.has("threads") and options.threads is None:
            raise UsageError(f"the command has {{threads}}, so give {option('threads')}")


def _split(command: str) -> list[str]:
    """Split at spaces outside quotes. On Windows a backslash is part of a path, and no escape."""
    try:
        return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise UsageError(f"{option('runner')} cannot be split into words: {error}") from None
