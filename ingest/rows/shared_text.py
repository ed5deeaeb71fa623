"""Write the text that stages and models share: stack traces, and operators' long strings."""

import hashlib
import json
from collections.abc import Iterable, Sequence

from etdb.ingest.decoding.stack_trace import user_frame
from etdb.ingest.records.graph import GraphNode
from etdb.store import schema as s
from etdb.store.writer import Columns, Writer

_to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


def source_ids(writer: Writer, traces: Iterable[str | None]) -> dict[str | None, int]:
    """Return the id of each stack trace, storing those that are new."""
    hashes = {trace: _hash(trace) for trace in dict.fromkeys(traces) if trace}
    known = writer.ids_by_hash(s.source, list(hashes.values()))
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


def text_ids(writer: Writer, nodes: Sequence[GraphNode]) -> list[int]:
    """Return the id of each node's `operator_text`, storing those that are new."""
    return writer.share(s.operator_text, [_text_of(node) for node in nodes])


def _text_of(node: GraphNode) -> Columns:
    arguments = _to_json(node.arguments)
    ancestors = " ".join(f"{name}:{op}" for name, op in node.ancestors)
    torch_fn = node.torch_fn or ""
    return {
        # Compact JSON has no line breaks, so no two rows can give the same text.
        "sha256": _hash(f"{arguments}\n{len(torch_fn)}\n{torch_fn}{ancestors}"),
        "arguments": arguments,
        "torch_fn": torch_fn or None,
        "ancestors": ancestors or None,
    }


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
