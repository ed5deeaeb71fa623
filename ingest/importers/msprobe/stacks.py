"""msprobe's stack.json, as stack traces in Python's own form."""

from __future__ import annotations

import re
from functools import lru_cache

from etdb.ingest.decoding import json_text as js

_FRAME = re.compile(r"File (.*), line (\d+), in (.*)")
_MSPROBE_ITSELF = re.compile(r"-packages[/\\]msprobe[/\\]")


def read_stacks(document: js.Object) -> dict[str, str]:
    """Each node's trace. Nodes are grouped by stack; older releases list a stack for each node."""
    traces = {}
    for key, entry in document.items():
        match entry:
            case [list() as nodes, list() as frames]:
                pass
            case list() as frames:
                nodes = [key]
            case _:
                continue
        trace = "".join(_frame(js.text(frame, "a frame")) for frame in reversed(frames))
        traces.update({js.text(node, "a node's name"): trace for node in nodes})
    return traces


@lru_cache(maxsize=4096)
def _frame(text: str) -> str:
    place, _, code = text.partition("\n")
    place, code = place.rstrip(), code.strip()
    found = _FRAME.fullmatch(place[:-1]) if place.endswith(",") else None
    if found is None or _MSPROBE_ITSELF.search(found[1]):
        return ""
    header = f'  File "{found[1]}", line {found[2]}, in {found[3]}\n'
    return f"{header}    {code}\n" if code else header
