"""Rows for stack traces, which operators, stages and models share."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

import sqlalchemy as sa

from etdb.ingest.formats.stack_trace import user_frame
from etdb.store import schema as s
from etdb.store.writer import Writer, batches


def source_ids(writer: Writer, traces: Iterable[str | None]) -> dict[str | None, int]:
    """The id of each stack trace. Those that are new are stored."""
    hashes = {
        trace: hashlib.sha256(trace.encode()).hexdigest()
        for trace in dict.fromkeys(traces)
        if trace
    }
    known: dict[str, int] = {}
    for batch in batches(list(hashes.values())):
        query = sa.select(s.source.c.sha256, s.source.c.id).where(s.source.c.sha256.in_(batch))
        known.update((row.sha256, row.id) for row in writer.connection.execute(query))
    return {
        trace: known.get(sha256) or _write_source(writer, trace, sha256)
        for trace, sha256 in hashes.items()
    }


def _write_source(writer: Writer, trace: str, sha256: str) -> int:
    file, line, function, code = user_frame(trace) or (None,) * 4
    return writer.add(
        s.source,
        sha256=sha256,
        file=file,
        line=line,
        function_name=function,
        code=code,
        stack_trace=trace,
    )
