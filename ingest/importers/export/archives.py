"""Tell an ETRecord and a .pt2 from other zip archives."""

import re
from contextlib import suppress

from etdb.ingest.decoding.archive import Archive, first_member_name
from etdb.ingest.decoding.span import FormatError, Span

RECORD_MARKER = "ETRECORD_V0"
PT2_FLAT_GRAPH = "serialized_exported_program.json"
#: The members that torch writes first, by which a truncated .pt2 is recognised.
_PT2_FIRST_MEMBER = re.compile(
    r"(^|/)(serialized_exported_program\.json|archive_format|data/aotinductor/.+"
    r"|data/(weights|constants)/(weight_\d+|tensor_\d+|\w+\.pt|\w+_config\.json))$"
)


def is_record(span: Span) -> bool:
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
    """Return the root folder of a .pt2, or None if the archive is not one."""
    folder = archive.folder_of("archive_format")
    if folder is not None and archive.member(f"{folder}archive_format").read(0, 4) == b"pt2":
        return folder
    return archive.folder_of(PT2_FLAT_GRAPH)


def is_pt2(span: Span) -> bool:
    first = first_member_name(span)
    if first is None:
        return False
    with suppress(FormatError):
        if pt2_folder(Archive(span)) is not None:
            return True
    if _PT2_FIRST_MEMBER.search(first):
        raise FormatError("a .pt2 that is cut short or damaged: its list of members is lost")
    return False
