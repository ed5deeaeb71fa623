"""A hash for graphs that have no file, so that loading an object again changes nothing."""

from __future__ import annotations

import hashlib

from etdb.ingest.decoding.span import Span
from etdb.ingest.records.graph import Record
from etdb.ingest.records.recording import Fingerprint
from etdb.ingest.rows import fingerprints


def span_for(kind: str, record: Record) -> Span:
    """An empty span whose hash is that of the record's content."""
    graphs = [(e.method, e.stage, fingerprints.export_content(e)) for e in record.exports]
    content = (kind, graphs, fingerprints.maps_content(record.maps))
    return Fingerprint(b"", 0, 0, digest=hashlib.sha256(ascii(content).encode()).hexdigest())
