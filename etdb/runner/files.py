"""Read the files that a run leaves in its scratch folder."""

import os
from dataclasses import replace
from pathlib import Path

from etdb.ingest.decoding.span import Span


def read_result(file: Path) -> Span:
    """Return what a process wrote, if anything. It stays readable once the file is removed."""
    if not file.exists():
        return Span.of_bytes(b"")
    if os.name == "nt":  # A mapped file could not be removed.
        return Span.of_bytes(file.read_bytes())
    return replace(Span.of_file(file), path=None)  # With a path, large content would stay there.
