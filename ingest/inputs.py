"""Hand each path, bytes or object of a load to the importer that claims it."""

import os
import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Any

from etdb.errors import InputError, UsageError
from etdb.ingest.decoding.ahead import working_ahead
from etdb.ingest.decoding.archive import Archive, first_member_name
from etdb.ingest.decoding.console_text import TextTooLargeError, searchable_text
from etdb.ingest.decoding.span import FormatError, Span, named
from etdb.ingest.importers import importers
from etdb.ingest.importers.base import Importer, Input, Progress, Source
from etdb.ingest.opening import OpenedFile
from etdb.notes import note, warn
from etdb.store.names import listed
from etdb.text.numbers import counted
from etdb.text.paths import expand_home

_HEAD_BYTES = 64
_LFS_POINTER = b"version https://git-lfs"
_RUNTIME_LOG = r"executorch:\w+\.cpp:\d|[DIE][ /]ExecuTorch *[:(]"
_COMPRESSORS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"BZh": "bzip2", b"(\xb5/\xfd": "zstd"}


@working_ahead()
def read_inputs(given: Sequence[object], progress: Progress) -> list[Input[Any]]:
    """Read everything, in the order given. A file that occurs twice is returned once."""
    items = [one for item in given for one in (item if isinstance(item, list | tuple) else [item])]
    if not items:
        raise UsageError("there is nothing to load: give files, folders, bytes or objects")
    inputs = [found for item in items for found in _read(item, items, progress)]
    for importer in importers().values():
        inputs = importer.combine(inputs)
    unique: dict[str, Input[Any]] = {}
    for item in inputs:
        if item.importer.rank < unique.setdefault(item.span.sha256, item).importer.rank:
            unique[item.span.sha256] = item
    return list(unique.values())


def _read(item: object, given: Sequence[object], progress: Progress) -> list[Input[Any]]:
    if isinstance(item, bytes | bytearray | memoryview):
        span = Span.of_bytes(bytes(item))
        return _read_source(Source(f"<{span.size:,} bytes>", None, None, span), progress)
    if not isinstance(item, str | os.PathLike):
        return _read_object(item, given, progress)
    name = os.fsdecode(item)
    path = expand_home(name)
    with named(name):
        if path.is_dir():
            return _read_folder(name, path, progress)
        if (inputs := _read_path(name, path, progress)) is not None:
            return inputs
        span = item.span if isinstance(item, OpenedFile) else Span.of_file(path)
        return _read_source(Source(name, path.stem, None, span), progress)


def _read_source(source: Source, progress: Progress, kind: str | None = None) -> list[Input[Any]]:
    if isinstance(source, Input):
        return [source]
    progress(f"Reading {Path(source.name).name}")
    with named(source.name):
        kind = kind or identify(source.span)
        if kind is None:
            raise FormatError(why_unknown(source.span))
        return [item for each in _readers(source.span, kind) for item in each.read(source)]


def _readers(span: Span, kind: str) -> list[Importer[Any]]:
    """Return the importer that claimed a file first and, if that is a log, those that share it."""
    first, *later = dropwhile(lambda importer: importer.kind != kind, importers().values())
    others = later if first.shares_files else []
    return [first, *(each for each in others if each.shares_files and each.claims(span))]


def _read_object(item: object, given: Sequence[object], progress: Progress) -> list[Input[Any]]:
    for importer in importers().values():
        if (sources := importer.read_object(item, given, progress)) is not None:
            return [found for source in sources for found in _read_source(source, progress)]
    types = ", ".join(name for each in importers().values() for name in each.object_types)
    advice = f"give a path, bytes, or one of {types}"
    raise UsageError(f"cannot load an object of type {type(item).__name__}: {advice}")


def _read_path(name: str, path: Path, progress: Progress) -> list[Input[Any]] | None:
    claims = (importer.read_path(name, path, progress) for importer in importers().values())
    return next((inputs for inputs in claims if inputs is not None), None)


def _read_folder(name: str, folder: Path, progress: Progress) -> list[Input[Any]]:
    inputs = _read_path(name, folder, progress) or []
    already_read = {file for item in inputs for file in item.importer.folder_files}
    suffixes = {suffix for importer in importers().values() for suffix in importer.suffixes}
    sources, skipped = [], []
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in already_read or not path.is_file():
            continue
        with named(path):
            if (claimed := _read_path(str(path), path, progress)) is not None:
                inputs += claimed
                continue
            source = Source(str(path), path.stem, folder.resolve().name, Span.of_file(path))
            try:
                kind = identify(source.span)
            except TextTooLargeError as error:  # It may be a data set, and no input at all.
                warn(f"skipped {path}: {error}")
                continue
            # A mangled model.pte is bad input, where an empty notes.txt is just not ours.
            if kind or path.suffix in suffixes:
                sources.append((source, kind))
            else:
                skipped.append(path.name)
    for source, kind in sources:
        inputs += _read_source(source, progress, kind)
    for importer in importers().values():
        inputs += importer.read_subfolders(folder)
    if not inputs:
        cause = "this folder holds no file of a kind that etdb reads"
        if inner := sorted(path.name for path in folder.glob("[!.]*") if path.is_dir()):
            cause += f"; its subfolders are read only if named: {listed(inner)}"
        raise InputError(name, cause)
    if skipped:
        note(f"skipped {counted(len(skipped), 'file')} of no known kind: {listed(skipped)}")
    return inputs


def identify(span: Span) -> str | None:
    """Return the kind of file, or None. Raises if it is meant as input but cannot be read."""
    if _LFS_POINTER in span.read(0, _HEAD_BYTES):
        raise FormatError("a Git LFS pointer, not the file itself; fetch it with `git lfs pull`")
    return next((kind for kind, importer in importers().items() if importer.claims(span)), None)


def why_unknown(span: Span) -> str:
    """Return the cause to report for a file that no importer claims."""
    head = span.read(0, _HEAD_BYTES)
    if not head:
        return "the file is empty"
    for magic, compressor in _COMPRESSORS.items():
        if head.startswith(magic):
            return f"compressed with {compressor}; unpack it first"
    nouns = dict(each.identifier for each in importers().values() if each.identifier)
    if found := re.match(rb"(?:.{4}|.{8})((%s)\d\d)" % b"|".join(nouns), head, re.DOTALL):
        return (
            f"{nouns[found[2]]} with the identifier {found[1].decode()}, which this release "
            "of etdb does not read; a newer one may"
        )
    if first_member_name(span) is not None:
        try:
            Archive(span)
        except FormatError as error:
            return str(error)
    if any(re.search(_RUNTIME_LOG, text) for text in searchable_text(span)):
        return (
            "a log of ExecuTorch's runtime that shows no failure, dump, counters or statistics. "
            "A failure's messages need a runtime built with -DEXECUTORCH_ENABLE_LOGGING=ON"
        )
    *others, last = (each.description for each in importers().values() if each.description)
    return f"not a kind of file that etdb reads: {', '.join(others)} and {last}"
