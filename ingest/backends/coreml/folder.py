"""Read the folder that a Core ML delegate's blob holds.

The files' contents come first. A JSON index follows, with its bytes in reverse order.
"""

import json

import msgspec
from msgspec import Struct, field

from etdb.ingest.decoding.json_text import MAX_NAME
from etdb.ingest.decoding.span import FormatError, Span

#: The index of a real model takes about 1 kB.
_MAX_INDEX_BYTES = 1 << 18


class _Region(Struct):
    offset: int = 0
    size: int = 0


class _Node(Struct):
    kind: int  # 0 for a file, 1 for a folder.
    children: dict[str, int] = {}
    region: _Region = field(default_factory=_Region, name="dataRegion")


class _Index(Struct):
    nodes: list[_Node]  # Each comes before its folder, so the root is last.


def read_folder(blob: Span) -> dict[str, Span]:
    """Return each file's contents by its path within the folder."""
    nodes = _read_index(blob).nodes
    paths, files = {len(nodes) - 1: ""}, {}
    for position, node in reversed(list(enumerate(nodes))):
        if (path := paths.get(position)) is None:
            continue
        if len(path) > MAX_NAME:
            raise FormatError("damaged: a path in its index is too long")
        if node.kind == 0:
            files[path[1:]] = blob.part(node.region.offset, node.region.size, "one of its files")
        for name, child in node.children.items():
            paths.setdefault(child, f"{path}/{name}")
    return files


def _read_index(blob: Span) -> _Index:
    text = blob.read(max(0, blob.size - _MAX_INDEX_BYTES))[::-1].decode(errors="replace")
    try:
        index, _ = json.JSONDecoder().raw_decode(text)  # Nothing else says where it ends.
        return msgspec.convert(index, _Index)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise FormatError("it does not end with the index of a Core ML model's files") from error
