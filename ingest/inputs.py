"""Turning what the user handed over into decoded inputs, before the database is touched."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from etdb.errors import InputError, UsageError
from etdb.ingest.formats import detect
from etdb.ingest.formats.records.dump import Dump
from etdb.ingest.formats.records.graph import Record
from etdb.ingest.formats.records.program import Bundle, Program
from etdb.ingest.formats.span import FormatError, Span
from etdb.notes import counted, note
from etdb.store.names import listed

Progress = Callable[[str], None]
Content = Record | Program | Bundle | Dump


@dataclass(frozen=True, eq=False)
class Input:
    name: str  # As the user wrote it, for messages.
    stem: str | None  # What a run is named after; None for bytes.
    folder: str | None  # The name of the folder, if the user named that and not the file.
    kind: str
    span: Span
    content: Content


def read_inputs(given: Sequence[object], progress: Progress) -> list[Input]:
    """In the order given. A file that occurs twice is read once."""
    inputs: dict[str, Input] = {}
    for item in _flattened(given):
        for found in _read(item, progress):
            inputs.setdefault(found.span.sha256, found)
    if not inputs:
        raise UsageError("there is nothing to load: give files, folders or bytes")
    return list(inputs.values())


def _flattened(given: Sequence[object]) -> Iterator[object]:
    for item in given:
        yield from item if isinstance(item, list | tuple) else [item]


def _read(item: object, progress: Progress) -> list[Input]:
    if isinstance(item, bytes | bytearray | memoryview):
        span = Span.of_bytes(bytes(item))
        return [_decode(f"<{span.size:,} bytes>", None, None, span, progress)]
    if not isinstance(item, str | os.PathLike):
        raise UsageError(f"cannot load an object of type {type(item).__name__}")
    name = os.fsdecode(item)
    path = Path(name).expanduser()
    with _named(name):
        if path.is_dir():
            return _read_folder(name, path, progress)
        return [_decode(name, path.stem, None, Span.of_file(path), progress)]


def _read_folder(name: str, folder: Path, progress: Progress) -> list[Input]:
    inputs, skipped = [], []
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or not path.is_file():
            continue
        with _named(str(path)):
            span = Span.of_file(path)
            # An empty or mangled model.pte is bad input, where an empty notes.txt is just not ours.
            if detect.identify(span) or path.suffix in _OWN_SUFFIXES:
                inputs.append(_decode(str(path), path.stem, folder.resolve().name, span, progress))
            else:
                skipped.append(path.name)
    if not inputs:
        raise InputError(name, "this folder holds no file of a kind that etdb reads")
    if skipped:
        note(f"skipped {counted(len(skipped), 'file')} of no known kind: {listed(skipped)}")
    return inputs


_OWN_SUFFIXES = {".etrecord", ".pt2", ".ptd", ".pte", ".bpte", ".etdp"}


def _decode(
    name: str, stem: str | None, folder: str | None, span: Span, progress: Progress
) -> Input:
    progress(f"Reading {Path(name).name}")
    with _named(name):
        kind = detect.identify(span)
        if kind is None:
            raise FormatError(detect.why_unknown(span))
        return Input(name, stem, folder, kind, span, detect.read(kind, span))


@contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise InputError(name, str(error)) from error
    except OSError as error:
        raise InputError(name, (error.strerror or str(error)).lower()) from error
