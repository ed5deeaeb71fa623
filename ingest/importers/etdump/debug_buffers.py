"""Joining each dump with its debug buffer: the one given, logged with it, or beside it."""

from __future__ import annotations

import os
from collections.abc import Sequence

from msgspec.structs import replace

from etdb.errors import UsageError
from etdb.ingest.decoding.span import Span, named
from etdb.ingest.importers.etdump.logged_rows import buffer_beside, with_buffer
from etdb.ingest.inputs import Input
from etdb.ingest.records.dump import Dump
from etdb.notes import note, warn
from etdb.text.paths import expanded

Given = str | os.PathLike[str] | bytes | None


def with_buffers(inputs: Sequence[Input], given: Given) -> list[Input]:
    dumps = sum(isinstance(item.content, Dump) for item in inputs)
    if given is not None and dumps != 1:
        raise UsageError(f"--debug-buffer goes with one dump, but this load holds {dumps}")
    return [_joined(i, i.content, given) if isinstance(i.content, Dump) else i for i in inputs]


def _joined(item: Input, dump: Dump, given: Given) -> Input:
    if dump.flatbuffer is None:
        if given is not None:
            warn(f"--debug-buffer has no effect: {item.name} logs no values")
        return item
    if given is None and dump.debug_buffer is None:
        given = buffer_beside(expanded(item.name)) if item.span.path else None
        if given is None:
            note(f"{item.name} logs values; to store them, load it with --debug-buffer")
            return item
    is_file = isinstance(given, str | os.PathLike)
    name = os.fsdecode(given) if given and is_file else f"the debug buffer of {item.name}"
    with named(name):
        if isinstance(given, str | os.PathLike):
            buffer = Span.of_file(expanded(given))
        elif given is None and dump.debug_buffer:
            buffer = dump.debug_buffer
        else:
            buffer = Span.of_bytes(bytes(given or b""))
        return replace(item, content=with_buffer(dump, buffer))
