"""A line on the terminal that says what a slow command is doing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from etdb.output.terminal import visible


@contextmanager
def progress_line() -> Iterator[Callable[[str], None] | None]:
    """Give a function to call as each step begins, or None if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.text import Text

    # The "line" spinner is ASCII, which every terminal can show.
    with Console(stderr=True, soft_wrap=True).status("", spinner="line") as status:
        yield lambda step: status.update(Text(visible(step)))
