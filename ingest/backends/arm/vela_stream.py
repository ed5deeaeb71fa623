"""The stream in an Ethos-U delegate: named blocks that hold what the Vela compiler made."""

from __future__ import annotations

import struct
from typing import NamedTuple

from etdb.ingest.decoding.flatbuffer import decode_string
from etdb.ingest.decoding.span import FormatError, Span

_HEADER = struct.Struct("<16sI?11x")
_ALIGNMENT = 16


class Block(NamedTuple):
    data: Span
    is_external: bool  # If so, `data` is only the key of named data that holds its bytes.


def read_vela_stream(span: Span) -> dict[str, Block]:
    """The blocks by name, in the stream's order."""
    if span.read(0, 16) != b"vela_bin_stream\0":
        raise FormatError("it is not a Vela stream")
    blocks: dict[str, Block] = {}
    offset = 0
    while "vela_end_stream" not in blocks:
        header = span.part(offset, _HEADER.size, "a block's header").read()
        padded_name, size, is_external = _HEADER.unpack(header)
        name = decode_string(padded_name)
        if name in blocks:
            raise FormatError(f"damaged: it has two blocks named {name!r}")
        offset += _HEADER.size
        blocks[name] = Block(span.part(offset, size, f"the block {name!r}"), is_external)
        offset += size + -size % _ALIGNMENT
    return blocks
