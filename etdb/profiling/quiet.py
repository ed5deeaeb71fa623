"""Collect what ExecuTorch and its compilers print, so that it does not bury the progress."""

import io
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, BinaryIO, TextIO, cast

from etdb.extras import require


class _Diverted:
    """A stream that leads back to the original one afterwards, as a new log handler may keep it."""

    def __init__(self, original: TextIO, log: io.StringIO) -> None:
        self._original = original
        self.log: io.StringIO | None = log

    def write(self, text: str) -> int:
        return (self.log or self._original).write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


@contextmanager
def quietly(log: io.StringIO) -> Iterator[None]:
    """Send the process's output and warnings to `log`, and leave logging as it was."""
    out, err = _Diverted(sys.stdout, log), _Diverted(sys.stderr, log)
    with ExitStack() as stack:
        native = stack.enter_context(tempfile.TemporaryFile())
        stack.callback(_append, native, log)
        stack.enter_context(_diverting_descriptors(native))
        stack.enter_context(redirect_stdout(cast(TextIO, out)))
        stack.enter_context(redirect_stderr(cast(TextIO, err)))
        stack.enter_context(_without_logging())
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("default")
        try:
            yield
        finally:
            out.log = err.log = None
            log.writelines(f"{each.category.__name__}: {each.message}\n" for each in caught)


def import_exporter() -> None:
    """Import ExecuTorch's exporter, which warns of every optional library that it lacks."""
    with quietly(io.StringIO()):
        require("executorch.export", "executorch")


def _append(file: BinaryIO, log: io.StringIO) -> None:
    file.seek(0)
    log.write(file.read().decode(errors="replace"))


@contextmanager
def _diverting_descriptors(file: BinaryIO) -> Iterator[None]:
    """Divert what native code and child processes write."""
    with ExitStack() as stack:
        for descriptor, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
            with suppress(OSError, ValueError):  # It is closed.
                if stream is not None:
                    stream.flush()
                    saved = os.dup(descriptor)
                    stack.callback(os.close, saved)
                    stack.callback(os.dup2, saved, descriptor)
                    stack.callback(stream.flush)
                    os.dup2(file.fileno(), descriptor)
        yield


@contextmanager
def _without_logging() -> Iterator[None]:
    """Mute existing handlers, and undo the `basicConfig` that some backends call."""
    root = logging.getLogger()
    handlers, level, disabled = list(root.handlers), root.level, root.manager.disable
    logging.disable(max(disabled, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(disabled)
        root.handlers[:] = handlers
        root.setLevel(level)
