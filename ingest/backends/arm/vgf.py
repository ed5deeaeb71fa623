"""Arm's VGF backend, which runs a whole graph in one Vulkan dispatch and times only its phases."""

from collections.abc import Mapping, Sequence

from etdb.ingest.backends.base import Backend, BackendCall, EventLink
from etdb.ingest.decoding.flatbuffer import decode_string
from etdb.ingest.decoding.span import Span
from etdb.store.rows import Row

_TOTAL = "VGF_EXECUTE"
_COPIES = ("VGF_COPY_INPUTS", "VGF_COPY_OUTPUTS")
_NO_LAYERS = "VGF runs it as one dispatch, and does not time its layers"


class Vgf(Backend):
    title = "VGF"
    map_names_events = False

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        return decode_string(compile_specs.get("tosa_spec", b"")) or None

    def wrote(self, events: Sequence[Row]) -> bool:
        return any(event.name == _TOTAL for event in events)

    def is_total(self, name: str) -> bool:
        return name == _TOTAL

    def link_events(self, call: BackendCall) -> list[EventLink]:
        return [
            EventLink(is_conversion=True) if name in _COPIES else EventLink(note=_NO_LAYERS)
            for name in call.names
        ]
