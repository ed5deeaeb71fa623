"""Read a zip's members as spans. An uncompressed member is not copied, as it can hold gigabytes."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress

from etdb.ingest.decoding import ahead
from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.json_text import text
from etdb.ingest.decoding.span import FormatError, Span

# What is inflated is held in memory. One archive may inflate to INFLATE_RATIO times its own
# size, or to INFLATE_FLOOR if that is more, and never beyond MAX_INFLATED_BYTES.
INFLATE_RATIO = 200
INFLATE_FLOOR = 256 << 20
MAX_INFLATED_BYTES = 4 << 30
#: Parsed JSON takes up to 25 times its size, so INFLATE_RATIO applies to each JSON member alone.
#: Members above the ratio may total this many bytes. Real graphs deflate by about 30 times.
MAX_DENSE_JSON_BYTES = 8 << 20

_LOCAL_SIGNATURE = b"PK\x03\x04"
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # Signature, length of the name, length of the extras.
_ENCRYPTED = 0x1
_BAD_ZIP = (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, struct.error)
_BYTES_PER_STEP = 8  # Listing this many bytes takes as long as one pickle opcode.


def first_member_name(span: Span) -> str | None:
    """Return the name in a zip's first header, even if truncated. None if it is not a zip."""
    header = span.read(0, _LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size or not header.startswith(_LOCAL_SIGNATURE):
        return None
    _, name_length, _ = _LOCAL_HEADER.unpack(header)
    return span.read(_LOCAL_HEADER.size, name_length).decode(errors="replace")


class Archive:
    """A zip's files, without folders and without the metadata files that macOS adds.

    Pass `outer` for a zip inside another. Its checksums are skipped, as the outer one covers it and
    torch can be told to write none. It may not inflate, and listing it is charged to `outer`.
    """

    def __init__(self, span: Span, outer: Allowance | None = None) -> None:
        self._span = span
        self._is_nested = outer is not None
        allowed = min(max(INFLATE_FLOOR, INFLATE_RATIO * span.size), MAX_INFLATED_BYTES)
        self._inflate_limit = 0 if self._is_nested else allowed
        self._inflated = 0
        self._beyond_ratio = 0  # Bytes of JSON.
        self._checking: dict[str, Span] = {}
        try:
            with zipfile.ZipFile(_SpanFile(span, outer)) as listing:
                entries = listing.infolist()
        except _BAD_ZIP as error:
            raise FormatError("a zip archive that is cut short or damaged") from error
        if sum(entry.compress_size for entry in entries) > span.size:
            raise FormatError("a damaged zip archive: its members are larger than the whole")
        named = ((text(entry.filename).replace("\\", "/"), entry) for entry in entries)
        self._entries = {name: entry for name, entry in named if not _is_ignored(name)}

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    @property
    def unpacked_size(self) -> int:
        """The members' declared size, capped at the limit on inflation."""
        claimed = sum(entry.file_size for entry in self._entries.values())
        return min(claimed, self._span.size + self._inflate_limit)

    def folder_of(self, file_name: str) -> str | None:
        """Return the folder of the one file with this name, as "" or "folder/"; otherwise None."""
        found = [name for name in self._entries if name.rpartition("/")[2] == file_name]
        return found[0].removesuffix(file_name) if len(found) == 1 else None

    def enter(self, folder: str) -> None:
        """Keep only the members under `folder`, and name them relative to it."""
        self._entries = {
            name.removeprefix(folder): entry
            for name, entry in self._entries.items()
            if name.startswith(folder)
        }

    def check_ahead(self, names: Iterable[str]) -> None:
        """Begin to compute the checksums that `member` will need. It reports any damage."""
        for name in names:
            if (entry := self._entries.get(name)) and entry.compress_type == zipfile.ZIP_STORED:
                with suppress(FormatError):
                    self._checking[name] = self._stored_bytes(name, entry)
        ahead.begin(_crc, self._checking.values())

    def member(self, name: str) -> Span:
        entry = self._entries.get(name)
        if entry is None:
            raise FormatError(f"the archive has no member {name!r}")
        if entry.flag_bits & _ENCRYPTED:
            raise FormatError("the archive is encrypted; unpack it and zip it without a password")
        content = self._checking.pop(name, None) or self._stored_bytes(name, entry)
        if entry.compress_type != zipfile.ZIP_STORED:
            content = self._inflate(name, entry, content)
        is_whole = content.size == entry.file_size
        if not is_whole or not (self._is_nested or ahead.result(_crc, content) == entry.CRC):
            raise FormatError(f"damaged: member {name!r} does not match its checksum")
        return content

    def document(self, name: str) -> Span:
        """Return a member that will be parsed as JSON, under the stricter limit for those."""
        entry = self._entries.get(name)
        if entry and entry.file_size > INFLATE_RATIO * entry.compress_size:
            self._beyond_ratio += entry.file_size
        if self._beyond_ratio > MAX_DENSE_JSON_BYTES:
            raise FormatError(
                f"member {name!r} inflates beyond the limit of {INFLATE_RATIO} times its size; "
                "if you trust it, zip the archive again with `zip -0`"
            )
        return self.member(name)

    def _stored_bytes(self, name: str, entry: zipfile.ZipInfo) -> Span:
        what = f"member {name!r}"
        header = self._span.part(entry.header_offset, _LOCAL_HEADER.size, what)
        signature, name_length, extras_length = _LOCAL_HEADER.unpack(header.read())
        if signature != _LOCAL_SIGNATURE:
            raise FormatError(f"damaged: {what} is not where the archive lists it")
        start = entry.header_offset + header.size + name_length + extras_length
        return self._span.part(start, entry.compress_size, what)

    def _inflate(self, name: str, entry: zipfile.ZipInfo, packed: Span) -> Span:
        if entry.compress_type != zipfile.ZIP_DEFLATED:
            raise FormatError(
                f"member {name!r} is compressed by a method other than deflate; "
                "unpack the archive and zip it again with `zip -0`"
            )
        self._inflated += entry.file_size
        if self._inflated > self._inflate_limit:
            raise FormatError(
                f"member {name!r} inflates the archive beyond the limit of "
                f"{self._inflate_limit:,} bytes; if you trust it, zip it again with `zip -0`"
            )
        try:
            inflater = zlib.decompressobj(-zlib.MAX_WBITS)
            # Asking for one extra byte detects a false size without inflating the rest.
            return Span.of_bytes(inflater.decompress(packed.view, entry.file_size + 1))
        except zlib.error as error:
            raise FormatError(f"damaged: member {name!r} cannot be inflated") from error


def _is_ignored(name: str) -> bool:
    file_name = name.rpartition("/")[2]
    return file_name in ("", ".DS_Store") or file_name.startswith("._") or "__MACOSX/" in name


def _crc(chunks: ahead.Chunks) -> int:
    crc = 0
    for chunk in chunks:
        crc = zlib.crc32(chunk, crc)
    return crc


class _SpanFile(io.RawIOBase):
    """A span as a file, with just the methods that `zipfile` needs to list an archive."""

    def __init__(self, span: Span, allowance: Allowance | None) -> None:
        self._span = span
        self._allowance = allowance
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._span.size)[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        data = self._span.read(self._position, None if size < 0 else size)
        self._position += len(data)
        if self._allowance:
            self._allowance.step(len(data) // _BYTES_PER_STEP)
        return data
