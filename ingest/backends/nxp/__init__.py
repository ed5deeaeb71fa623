"""NXP's backend for the Neutron NPU. Its events are numbered kernels, as in the record's map."""

from collections.abc import Mapping, Sequence

from etdb.ingest.backends.base import Backend, BackendCall, EventLink
from etdb.ingest.decoding.flatbuffer import decode_string
from etdb.ingest.decoding.span import Span
from etdb.store.rows import Row

#: An event's metadata is one byte: the kernel's function code, or this for dumping the profile.
_PROFILE_DUMP = b"\0"


class Neutron(Backend):
    title = "Neutron"
    may_nest = False
    map_names_events = True
    runs_from_flash = True

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        return decode_string(compile_specs.get("target", b"")) or None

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
        return "Neutron times its kernels only in a program that was compiled with use_profiling"
