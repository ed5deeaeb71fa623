"""Arm's backends: Ethos-U, whose blob is a Vela stream, and TOSA, whose blob is a whole graph."""

import re
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from etdb.ingest.backends.base import Backend, BackendCall, EventLink, MemoryUse
from etdb.ingest.decoding.flatbuffer import decode_string
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.records.graph import Graph
from etdb.ingest.records.program import BackendOp
from etdb.store import ram
from etdb.store.rows import Row

_HEADER = struct.Struct("<16sI?11x")
_ALIGNMENT = 16


class VelaBlock(NamedTuple):
    data: Span
    is_external: bool  # If so, `data` is only the key of named data that holds its bytes.


def read_vela_stream(span: Span) -> dict[str, VelaBlock]:
    """Return the blocks by name, in the stream's order."""
    if span.read(0, 16) != b"vela_bin_stream\0":
        raise FormatError("it is not a Vela stream")
    blocks: dict[str, VelaBlock] = {}
    offset = 0
    while "vela_end_stream" not in blocks:
        header = span.part(offset, _HEADER.size, "a block's header").read()
        padded_name, size, is_external = _HEADER.unpack(header)
        name = decode_string(padded_name)
        if name in blocks:
            raise FormatError(f"damaged: it has two blocks named {name!r}")
        offset += _HEADER.size
        blocks[name] = VelaBlock(span.part(offset, size, f"the block {name!r}"), is_external)
        offset += size + -size % _ALIGNMENT
    return blocks


ETHOS_U = "EthosUBackend"
#: The ids of the backends whose blobs Vela may have compiled.
VELA_BACKENDS = (ETHOS_U, "ArmBackend")

#: Early releases put the scratch area itself in the file, as zeros; later ones only its size.
_SECTIONS = {"cmd_data": "commands", "weight_data": "weights", "scratch_data": "scratch"}
_REST = "headers"  # With the descriptions of inputs and outputs, and the padding.
_DEDICATED_SRAM = re.compile(rb"--memory-mode[= ]Dedicated_Sram(?:_(\d{1,9})KB)?")

#: The runtime's span of a whole call. The spans of its steps have the same name, after a plus.
_EXECUTE = "EthosUBackend::execute()"
_COPY = re.compile(r"handles\.(in|out)put\.")
_NO_LAYERS = "Ethos-U does not time its layers; Vela's estimate gives them"


class _ArmBackend(Backend):
    def decoded_bytes(self, blob: Span) -> int:
        return blob.size


class EthosU(_ArmBackend):
    title = "Ethos-U"
    runs_from_flash = True

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        flags = compile_specs.get("compile_flags", b"")
        flag = re.search(rb"--accelerator-config[= ](\S+)", flags)
        return decode_string(compile_specs.get("target") or (flag[1] if flag else b"")) or None

    def sections(self, blob: Span) -> list[tuple[str, Span]]:
        """Return sections that cover the whole blob."""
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

    def memory(self, compile_specs: Mapping[str, bytes], blob: Span) -> list[MemoryUse]:
        size = self.scratch_bytes(blob)
        if size is None:
            return [MemoryUse.unknown("its blob does not state the size", ram.SCRATCH)]
        scratch = MemoryUse.scratch(size)
        mode = _DEDICATED_SRAM.search(compile_specs.get("compile_flags", b""))
        if mode is None:
            return [scratch]
        if mode[1] is None:
            reason = "in a Dedicated_Sram mode the NPU has a cache, whose size Vela's settings give"
            return [scratch, MemoryUse.unknown(reason, "fast scratch")]
        reason = "the NPU's cache in SRAM, of the size in the memory mode's name"
        size = 1024 * int(mode[1])
        return [scratch, MemoryUse("fast scratch", size, ram.ESTIMATED, ram.SHARED, reason)]

    def wrote(self, events: Sequence[Row]) -> bool:
        return any(event.name == _EXECUTE for event in events)

    def is_total(self, name: str) -> bool:
        return name == _EXECUTE

    def kernel(self, name: str) -> str:
        return name.removeprefix(f"+{_EXECUTE}")

    def link_events(self, call: BackendCall) -> list[EventLink]:
        return [
            EventLink(is_conversion=True) if _COPY.search(name) else EventLink(note=_NO_LAYERS)
            for name in call.names
        ]


class TosaBackend(_ArmBackend):
    def read_ops(self, blob: Span) -> list[BackendOp]:
        from etdb.ingest.backends.arm.tosa_reader import read_tosa

        return [
            BackendOp(op.op, dtype=op.outputs[0].dtype, shape=op.outputs[0].shape)
            if op.outputs
            else BackendOp(op.op)
            for op in read_tosa(blob).operators
        ]

    def read_graph(self, blob: Span) -> Graph | None:
        from etdb.ingest.backends.arm.tosa_graph import as_graph
        from etdb.ingest.backends.arm.tosa_reader import read_tosa

        return as_graph(read_tosa(blob))

    def memory(self, compile_specs: Mapping[str, bytes], blob: Span) -> list[MemoryUse]:
        return [MemoryUse.unknown("a TOSA graph's memory depends on what compiles it for a device")]

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        return decode_string(compile_specs.get("tosa_spec", b"")) or None


class EarlyArm(_ArmBackend):
    """Arm's only backend before ExecuTorch 0.6. Its blob is a Vela stream or a TOSA graph."""

    runs_from_flash = True

    def read_ops(self, blob: Span) -> list[BackendOp]:
        return _backend_for(blob).read_ops(blob)

    def read_graph(self, blob: Span) -> Graph | None:
        return _backend_for(blob).read_graph(blob)

    def scratch_bytes(self, blob: Span) -> int | None:
        return _backend_for(blob).scratch_bytes(blob)

    def memory(self, compile_specs: Mapping[str, bytes], blob: Span) -> list[MemoryUse]:
        return _backend_for(blob).memory(compile_specs, blob)

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        return _backend_for(blob).target(compile_specs, blob)

    def sections(self, blob: Span) -> list[tuple[str, Span]]:
        return _backend_for(blob).sections(blob)


def _backend_for(blob: Span) -> Backend:
    return TosaBackend() if blob.read(4, 4) == b"TOSA" else EthosU()
