"""Find a dump's debug buffer: the one given, the one logged with it, or the one beside it."""

from __future__ import annotations

import os
from pathlib import Path

from msgspec.structs import replace

from etdb.ingest.decoding.span import Span, named
from etdb.ingest.importers.base import Input
from etdb.ingest.importers.etdump.logged_values import read_logged
from etdb.ingest.records.dump import Dump
from etdb.notes import note, warn
from etdb.text.arguments import option
from etdb.text.paths import expand_home

BUFFER_SUFFIX = ".debug.bin"
#: The names under which the Arm runner's two lines save their files.
_RUNNER_NAMES = {"etdump.bin": "debug_buffer.bin"}


def buffer_beside(dump: Path) -> Path | None:
    """`X.debug.bin` goes with `X.etdp`, unless it is a link out of the folder: nobody named it."""
    path = dump.with_name(_RUNNER_NAMES.get(dump.name, dump.stem + BUFFER_SUFFIX))
    folders = (dump.parent.resolve(), dump.resolve().parent)
    return path if path.is_file() and path.resolve().parent in folders else None


def is_buffer(path: Path) -> bool:
    """Whether this is the debug buffer of a file beside it, and so is read along with that."""
    is_named_so = path.name.endswith(BUFFER_SUFFIX) or path.name in _RUNNER_NAMES.values()
    return is_named_so and any(
        buffer_beside(other) == path for other in path.parent.iterdir() if other != path
    )


def with_buffer(dump: Dump, buffer: Span) -> Dump:
    """The dump with the values that it logs. Raises `FormatError` if the buffer is not its own."""
    if dump.flatbuffer is None:
        return dump
    return replace(dump, logged=read_logged(dump.flatbuffer, buffer))


def join_buffer(item: Input[Dump], given: str | os.PathLike[str] | bytes | None) -> Input[Dump]:
    """Return the input with its logged values, read from the `given` buffer or from its own."""
    dump = item.content
    if dump.flatbuffer is None:
        if given is not None:
            warn(f"{option('debug_buffer')} has no effect: {item.name} logs no values")
        return item
    if given is None and dump.debug_buffer is None:
        given = buffer_beside(expand_home(item.name)) if item.span.path else None
        if given is None:
            note(f"{item.name} logs values; to store them, load it with {option('debug_buffer')}")
            return item
    is_file = isinstance(given, str | os.PathLike)
    name = os.fsdecode(given) if given and is_file else f"the debug buffer of {item.name}"
    with named(name):
        if isinstance(given, str | os.PathLike):
            buffer = Span.of_file(expand_home(given))
        elif given is None and dump.debug_buffer:
            buffer = dump.debug_buffer
        else:
            buffer = Span.of_bytes(bytes(given or b""))
        return replace(item, content=with_buffer(dump, buffer))
