"""Find the importer that claims a file by its content, or say why none does."""

import re

from etdb.ingest.decoding.archive import Archive, first_member_name
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers import importers

_HEAD_BYTES = 64
_LFS_POINTER = b"version https://git-lfs"
_COMPRESSORS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"BZh": "bzip2", b"(\xb5/\xfd": "zstd"}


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
    *others, last = (each.description for each in importers().values() if each.description)
    return f"not a kind of file that etdb reads: {', '.join(others)} and {last}"
