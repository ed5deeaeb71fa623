"""Arm's Ethos-U backend, whose blob is a Vela stream."""

from __future__ import annotations

import re
from collections.abc import Mapping

from etdb.ingest.backends.arm.vela_stream import read_vela_stream
from etdb.ingest.backends.base import Backend
from etdb.ingest.decoding.flatbuffer import decode_string
from etdb.ingest.decoding.span import Span

#: Early releases put the scratch area itself in the file, as zeros; later ones only its size.
_SECTIONS = {"cmd_data": "commands", "weight_data": "weights", "scratch_data": "scratch"}
_REST = "headers"  # With the descriptions of inputs and outputs, and the padding.


class EthosU(Backend):
    def decoded_bytes(self, blob: Span) -> int:
        return blob.size

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        flags = compile_specs.get("compile_flags", b"")
        flag = re.search(rb"--accelerator-config[= ](\S+)", flags)
        return decode_string(compile_specs.get("target") or (flag[1] if flag else b"")) or None

    def sections(self, blob: Span) -> list[tuple[str, Span]]:
        """They cover the whole blob."""
        parts, end = [], 0
        for name, block in read_vela_stream(blob).items():
            if name in _SECTIONS and not block.is_external:
                start = block.data.offset - blob.offset
                parts += [(_REST, blob.part(end, start - end)), (_SECTIONS[name], block.data)]
                end = start + block.data.size
        return [*parts, (_REST, blob.part(end, blob.size - end))]

    def scratch_bytes(self, blob: Span) -> int | None:
        blocks = {name: b.data for name, b in read_vela_stream(blob).items() if not b.is_external}
        if "scratch_size" in blocks:
            return int.from_bytes(blocks["scratch_size"].part(0, 4, "a size").read(), "little")
        return blocks["scratch_data"].size if "scratch_data" in blocks else None
