"""The importer of C source that holds a program as an array of bytes, as firmware does."""

import re
from typing import Any

from msgspec.structs import replace

from etdb.ingest.decoding.console_text import searchable_text
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers import importers
from etdb.ingest.importers.base import Importer, Input, Source
from etdb.notes import warn

#: The kinds of file that an array may hold, and the bytes that follow their first four.
_IDENTIFIERS = {"pte": b"ET12", "bundle": b"BP0", "ptd": b"FT01"}
_PROGRAMS = ("pte", "bundle")


def _sign(identifier: bytes) -> str:
    """Return a pattern for the identifier, and the zero before it, as a list of numbers."""
    numbers = "".join(rf"u?,\s*(?:0x0*{byte:x}|{byte})" for byte in identifier)
    return rf"0{numbers}u?,"


class CArrayImporter(Importer[None]):
    """An array is not an input of its own: the importer of the bytes in it reads them."""

    kind, description = "C array", "programs as C arrays"

    def claims(self, span: Span) -> bool:
        signs = "|".join(map(_sign, _IDENTIFIERS.values()))
        return any(re.search(signs, text.lower()) for text in searchable_text(span))

    def read(self, source: Source) -> list[Input[Any]]:
        try:
            return _read_arrays(source)
        except FormatError as error:
            if source.folder is None:
                raise
            warn(f"skipped {source.name}: {error}")  # The folder may hold the .pte too.
            return []

    def combine(self, inputs: list[Input[Any]]) -> list[Input[Any]]:
        """Prefer a program's own file to an array that was found in a folder, and may be stale."""
        programs = [item for item in inputs if item.importer.kind in _PROGRAMS]
        files = [item for item in programs if item.path is None]
        arrays = [item for item in programs if item.path and item.folder] if files else []
        for array in arrays:
            if not any(_program_hash(array) == _program_hash(file) for file in files):
                warn(f"skipped {array.name}: it holds another program than {files[0].name}")
        return [item for item in inputs if item not in arrays]


def _program_hash(item: Input[Any]) -> str:
    sha256: str = getattr(item.content, "program", item.content).data.sha256
    return sha256


def _read_arrays(source: Source) -> list[Input[Any]]:
    from etdb.ingest.importers.c_array.reader import read_arrays

    arrays = read_arrays(source.span, tuple(_IDENTIFIERS.values()))
    if not arrays:
        raise FormatError("it lists some of a program's bytes, but no array begins with them")
    inputs = []
    for array in arrays:
        kind = next(kind for kind, own in _IDENTIFIERS.items() if array.data.startswith(own, 4))
        name = source.name if len(arrays) == 1 else f"{source.name}:{array.line}"
        decoded = Source(name, source.stem, source.folder, Span.of_bytes(array.data))
        try:
            read = importers()[kind].read(decoded)
        except FormatError as error:
            raise FormatError(f"line {array.line}: the array cannot be read: {error}") from error
        inputs += [replace(item, path=source.span.path) for item in read]
    return inputs
