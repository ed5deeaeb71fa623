"""Begin to hash a load's files at once, so that the time of its imports is not lost.

Keep this module's own imports light, as it runs before SQLAlchemy is imported.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct

from etdb.ingest.decoding.ahead import working_ahead
from etdb.ingest.decoding.span import CHUNK_BYTES, Span, hash_ahead
from etdb.text.paths import expand_home


class OpenedFile(Struct, frozen=True):
    """A path, with the bytes that were found there."""

    name: str
    span: Span

    def __fspath__(self) -> str:
        return self.name


@contextmanager
def opened_early(names: Iterable[str]) -> Iterator[list[str | OpenedFile]]:
    """Yield the inputs for a load inside this block. It reports those that cannot be opened."""
    inputs = list(map(_opened_if_large, names))
    with working_ahead():
        hash_ahead(each.span for each in inputs if isinstance(each, OpenedFile))
        yield inputs


def _opened_if_large(name: str) -> str | OpenedFile:
    with suppress(OSError, ValueError):
        path = expand_home(name)
        if path.is_file() and path.stat().st_size >= CHUNK_BYTES:
            return OpenedFile(name, Span.of_file(path))
    return name
