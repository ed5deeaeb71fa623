"""A hash for graphs that have no file, so that loading an object again changes nothing."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from etdb.ingest import fingerprints
from etdb.ingest.formats.records.graph import Record
from etdb.ingest.formats.span import Span


@dataclass(frozen=True, eq=False, repr=False)
class _Described(Span):
    description: str = field(kw_only=True)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.description.encode()).hexdigest()


def span_for(kind: str, record: Record) -> Span:
    """An empty span whose hash is that of the record's content."""
    graphs = [(e.method, e.stage, fingerprints.export_content(e)) for e in record.exports]
    content = (kind, graphs, fingerprints.maps_content(record.maps))
    return _Described(b"", 0, 0, description=ascii(content))
