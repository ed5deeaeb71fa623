"""Core ML, which runs a delegate on Apple's Neural Engine, GPU and CPU.

It measures one prediction, and shares that time out among the operations by fixed weights.
"""

from collections.abc import Iterable, Mapping, Sequence

from etdb.ingest.backends.base import Backend, BackendCall, EventLink
from etdb.ingest.backends.coreml import blob as model
from etdb.ingest.backends.coreml.events import contradiction, link_events, read_plan
from etdb.ingest.backends.coreml.package import Package, follow_reference
from etdb.ingest.backends.coreml.sources import find_sources
from etdb.ingest.backends.coreml.values import altered_events
from etdb.ingest.decoding.span import Span
from etdb.ingest.records.ops import Op
from etdb.ingest.records.program import BackendOp, BlobConstant
from etdb.store.rows import Row

#: By the value of the compile spec `min_deployment_target`.
_TARGETS = {b"6": "iOS 15", b"7": "iOS 16", b"8": "iOS 17", b"9": "iOS 18", b"10": "iOS 26"}


class CoreMl(Backend):
    title = "Core ML"
    is_named_by_events = True
    may_nest = False
    map_names_events = True
    estimates_times = True

    def locate(self, blob: Span, named_data: Mapping[str, Span]) -> Span:
        return follow_reference(blob, named_data)

    def decoded_bytes(self, blob: Span) -> int:
        return Package(blob).decoded_bytes

    def read_ops(self, blob: Span) -> list[BackendOp]:
        return model.read_ops(blob)

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        return _TARGETS.get(compile_specs.get("min_deployment_target", b""))

    def sections(self, blob: Span) -> list[tuple[str, Span]]:
        return Package(blob).sections()

    def constants(self, blob: Span) -> list[BlobConstant]:
        return model.read_constants(blob)

    def sources(
        self, ops: Sequence[BackendOp], operators: Sequence[Op], handles: Sequence[int]
    ) -> list[Sequence[Op]]:
        return find_sources(ops, operators, handles)

    def wrote(self, events: Sequence[Row]) -> bool:
        return any(read_plan(event.metadata) for event in events)

    def link_events(self, call: BackendCall) -> list[EventLink]:
        return link_events(call)

    def contradiction(self, names: Sequence[str], ops: Sequence[BackendOp]) -> str | None:
        return contradiction(names, ops)

    def altered_values(
        self, event_handles: Mapping[str, set[int]], operators: Sequence[Op]
    ) -> set[str]:
        return altered_events(event_handles, operators)

    def computes_in_float16(self, ops: Sequence[BackendOp], names: Iterable[str]) -> bool:
        return super().computes_in_float16(ops, names) or any("_fp16" in name for name in names)

    def how_to_profile(self, call: BackendCall) -> str:
        return (
            "Core ML recorded no events of its own; it needs a runtime built with "
            "EXECUTORCH_BUILD_DEVTOOLS, and iOS 17.4 or macOS 14.4"
        )
