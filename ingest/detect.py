"""Tell a file's kind from its content, and hand it to the reader of that kind."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from etdb.ingest.decoding.archive import Archive, first_member_name
from etdb.ingest.decoding.console_text import holds_dump
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.partition_log.reader import is_partition_log

if TYPE_CHECKING:
    from etdb.ingest.records.content import Content

RECORD_MARKER = "ETRECORD_V0"
PT2_FLAT_GRAPH = "serialized_exported_program.json"

_HEAD_BYTES = 64
_LFS_POINTER = b"version https://git-lfs"
_COMPRESSORS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"BZh": "bzip2", b"(\xb5/\xfd": "zstd"}
_FAMILIES = {b"ET": "a program", b"BP": "a bundled program", b"ED": "an ETDump", b"FT": "a .ptd"}
#: What torch writes first, which is all that is left to know a cut .pt2 by.
_PT2_FIRST_MEMBER = re.compile(
    r"(^|/)(serialized_exported_program\.json|archive_format|data/aotinductor/.+"
    r"|data/(weights|constants)/(weight_\d+|tensor_\d+|\w+\.pt|\w+_config\.json))$"
)


class _Format(NamedTuple):
    description: str
    matches: Callable[[Span], bool]
    module: str  # Imported on first use, so that a load pays only for the formats it meets.
    reader: str


def _starts(pattern: bytes) -> Callable[[Span], bool]:
    return lambda span: re.match(pattern, span.read(0, _HEAD_BYTES), re.DOTALL) is not None


def _is_record(span: Span) -> bool:
    first = first_member_name(span)
    if first is None:
        return False
    with suppress(FormatError):
        if Archive(span).folder_of(RECORD_MARKER) is not None:
            return True
    if first.rpartition("/")[2] == RECORD_MARKER:
        raise FormatError("an ETRecord that is cut short or damaged: its list of members is lost")
    return False


def pt2_folder(archive: Archive) -> str | None:
    """The folder that is the root of a .pt2, or None if the archive is not one."""
    folder = archive.folder_of("archive_format")
    if folder is not None and archive.member(f"{folder}archive_format").read(0, 4) == b"pt2":
        return folder
    return archive.folder_of(PT2_FLAT_GRAPH)


def _is_pt2(span: Span) -> bool:
    first = first_member_name(span)
    if first is None:
        return False
    with suppress(FormatError):
        if pt2_folder(Archive(span)) is not None:
            return True
    if _PT2_FIRST_MEMBER.search(first):
        raise FormatError("a .pt2 that is cut short or damaged: its list of members is lost")
    return False


_FORMATS = {
    "etrecord": _Format("ETRecords", _is_record, "importers.export.etrecord", "read_record"),
    "pte": _Format(
        "programs (.pte)", _starts(rb".{4}ET12"), "importers.program.reader", "read_program"
    ),
    "bundle": _Format(
        "bundled programs", _starts(rb".{4}BP0[4-8]"), "importers.program.bundle", "read_bundle"
    ),
    "pt2": _Format("exported programs (.pt2)", _is_pt2, "importers.export.pt2", "read_pt2"),
    "ptd": _Format(
        "weights (.ptd)", _starts(rb".{4}FT01"), "importers.program.data_file", "read_data_file"
    ),
    "etdump": _Format(
        "ETDumps", _starts(rb"(.{4}|.{8})ED00"), "importers.etdump.reader", "read_dump"
    ),
    "tosa": _Format(
        "TOSA graphs (.tosa)", _starts(rb".{4}TOSA"), "backends.arm.tosa_graph", "read_tosa_file"
    ),
    "console_log": _Format(
        "console logs with a dump", holds_dump, "importers.console_log.reader", "read_log"
    ),
    "partition_log": _Format(
        "partitioners' logs",
        is_partition_log,
        "importers.partition_log.reader",
        "read_partition_log",
    ),
}


def identify(span: Span) -> str | None:
    """The kind of file, or None. Raises for what is evidently meant as input but cannot be read."""
    if _LFS_POINTER in span.read(0, _HEAD_BYTES):
        raise FormatError("a Git LFS pointer, not the file itself; fetch it with `git lfs pull`")
    return next((kind for kind, entry in _FORMATS.items() if entry.matches(span)), None)


def why_unknown(span: Span) -> str:
    """The cause to give for a file that `identify` does not know."""
    head = span.read(0, _HEAD_BYTES)
    if not head:
        return "the file is empty"
    for magic, compressor in _COMPRESSORS.items():
        if head.startswith(magic):
            return f"compressed with {compressor}; unpack it first"
    if found := re.match(rb"(?:.{4}|.{8})((ET|BP|ED|FT)\d\d)", head, re.DOTALL):
        return (
            f"{_FAMILIES[found[2]]} with the identifier {found[1].decode()}, which this release "
            "of etdb does not read; a newer one may"
        )
    if first_member_name(span) is not None:
        try:
            Archive(span)
        except FormatError as error:
            return str(error)
    *others, last = (entry.description for entry in _FORMATS.values())
    return f"not a kind of file that etdb reads: {', '.join(others)} and {last}"


def read(kind: str, span: Span) -> Content:
    """Read a file of the kind that `identify` gave."""
    entry = _FORMATS[kind]
    reader = getattr(import_module(f"{__package__}.{entry.module}"), entry.reader)
    content: Content = reader(span)
    return content
