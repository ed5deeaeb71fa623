"""NXP's backend for the Neutron NPU. Its events are numbered kernels, as in the record's map."""

import struct
from collections.abc import Mapping, Sequence

from etdb.ingest.backends.base import Backend, BackendCall, EventLink, MemoryUse
from etdb.ingest.decoding.flatbuffer import decode_string
from etdb.ingest.decoding.span import FormatError, Span
from etdb.store.rows import Row

#: An event's metadata is one byte: the kernel's function code, or this for dumping the profile.
_PROFILE_DUMP = b"\0"
#: The microcode's header: its magic number, and the size of the scratch in its tenth word.
_MICROCODE, _MAGIC = struct.Struct("<4s32xI"), b"nMCd"
_PAYLOAD_VERSIONS = (b"\0", b"\1")


class Neutron(Backend):
    title = "Neutron"
    may_nest = False
    map_names_events = True
    runs_from_flash = True

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        return decode_string(compile_specs.get("target", b"")) or None

    def memory(self, compile_specs: Mapping[str, bytes], blob: Span) -> list[MemoryUse]:
        # The blob starts with three counts, two bytes for each input and output, and a version.
        count = sum(blob.part(0, 2, "its header").read())
        end = 4 + 2 * count
        header = blob.part(end + -end % 16, _MICROCODE.size, "its microcode").read()
        magic, size = _MICROCODE.unpack(header)
        if magic != _MAGIC or blob.read(end - 1, 1) not in _PAYLOAD_VERSIONS:
            raise FormatError("it is not Neutron microcode of a version that etdb reads")
        uses = [MemoryUse.scratch(size)]
        if any(blob.read(3, count)):
            reason = "each call makes a channels-last copy of some inputs or outputs"
            uses.append(MemoryUse.unknown(reason, "layout copies"))
        return uses

    def wrote(self, events: Sequence[Row]) -> bool:
        is_numbered = [event.name for event in events] == list(map(str, range(len(events))))
        has_codes = all(len(event.metadata or b"") == 1 for event in events)
        return (
            len(events) > 1 and is_numbered and has_codes and events[-1].metadata == _PROFILE_DUMP
        )

    def kernel(self, name: str) -> str:
        return f"kernel {name}"

    def link_events(self, call: BackendCall) -> list[EventLink]:
        """Leave out the profile's dump, the last event. Its time includes the kernels' again."""
        links = [EventLink() for _ in call.names]
        if call.metadata.get(call.names[-1], _PROFILE_DUMP) == _PROFILE_DUMP:
            links[-1] = EventLink(is_inference=False)
        return links

    def how_to_profile(self, call: BackendCall) -> str | None:
        return (
            "Neutron recorded no kernels; to time them, pass use_profiling=True to "
            "generate_neutron_compile_spec() and export again"
        )
