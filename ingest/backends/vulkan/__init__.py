"""Vulkan. Its blob is a chain of calls, and each call runs shaders that the GPU times.

Shaders are tied to calls by their names, and calls to operators by order and data flow.
"""

import math
from collections.abc import Mapping, Sequence

from etdb.ingest.backends.base import (
    Backend,
    BackendCall,
    EventLink,
    EventMismatchError,
    MemoryUse,
    StatedOperator,
)
from etdb.ingest.backends.vulkan import kinds as k
from etdb.ingest.backends.vulkan.alignment import calls_of_shaders
from etdb.ingest.backends.vulkan.blob import (
    read_calls,
    read_constants,
    read_sections,
    read_tensor_bytes,
)
from etdb.ingest.backends.vulkan.matching import CallSource, match
from etdb.ingest.backends.vulkan.partition import DelegatedGraph, kind_of, producers_of
from etdb.ingest.backends.vulkan.shaders import Shader, read_shader, stated_calls
from etdb.ingest.decoding.span import Span
from etdb.ingest.records.ops import Op
from etdb.ingest.records.program import BackendOp
from etdb.store import ram
from etdb.store.rows import Row

_SPAN, _RESIZE = "ETVK_", "ETVK_RESIZE"
_FLOATS = ("float16", "float32")
_NEEDS_BLOB = "its shaders' names do not say which operators ran them; load the .pte"


class Vulkan(Backend):
    title = "Vulkan"
    may_nest = False  # Shaders and spans use different clocks, so times cannot show nesting.
    map_names_events = False  # Its values are positions in a graph that is not saved.

    read_ops = staticmethod(read_calls)
    sections = staticmethod(read_sections)
    constants = staticmethod(read_constants)

    def decoded_bytes(self, blob: Span) -> int:
        return dict(read_sections(blob))["graph"].size

    def memory(self, compile_specs: Mapping[str, bytes], blob: Span) -> list[MemoryUse]:
        sizes = read_tensor_bytes(blob)
        stated = (
            ("weights", sizes.weights, "copied to the GPU, whose memory on a phone is the RAM"),
            ("tensors", sizes.activations, "the tensors inside each delegate, by its own plan"),
            ("staging buffers", sizes.inputs_and_outputs, "each delegate's inputs and outputs"),
        )
        driver = "pipelines, shaders' scratch and textures' padding depend on the GPU's driver"
        return [
            *(MemoryUse(kind, n, ram.STATED, ram.KEPT, reason) for kind, n, reason in stated if n),
            MemoryUse.unknown(driver, "driver memory"),
        ]

    def sources(
        self, ops: Sequence[BackendOp], operators: Sequence[Op], handles: Sequence[int]
    ) -> list[Sequence[Op]]:
        try:
            return [source.operators for source in match(ops, DelegatedGraph(operators, handles))]
        except EventMismatchError:
            return [() for _ in ops]

    def wrote(self, events: Sequence[Row]) -> bool:
        # Any backend may number its events, so such a name counts only if it is a copy's.
        return any(
            name.startswith(_SPAN)
            or (name.startswith(("{", "nchw_to_")) and self.kernel(name) != name)
            for name in (event.name for event in events)
        )

    def kernel(self, name: str) -> str:
        return read_shader(name).kernel_name

    def is_total(self, name: str) -> bool:
        return name.startswith(_SPAN) and name != _RESIZE and not read_shader(name).is_copy

    def link_events(self, call: BackendCall) -> list[EventLink]:
        shaders = [read_shader(name) for name in call.names]
        is_described = any(shader.operator and not shader.is_copy for shader in shaders)
        known = [_without_a_call(shader, is_described) for shader in shaders]
        work = [shader for shader, link in zip(shaders, known, strict=True) if link is None]
        links = iter((_by_description if is_described else _by_order)(work, call))
        return [link or next(links) for link in known]

    def contradiction(self, names: Sequence[str], ops: Sequence[BackendOp]) -> str | None:
        stated = stated_calls([read_shader(name) for name in names])
        later = iter(ops)
        for ran in stated.ops if ops else ():
            if not any(_is_same_call(ran, held) for held in later):
                result = f"{ran.dtype or ''} {list(ran.shape or ())}".lstrip()
                return (
                    f"ran {ran.op} for a result of {result}, but holds no such call at that place"
                )
        return None

    def foreign_op(self, ops: Sequence[BackendOp], operators: Sequence[Op]) -> BackendOp | None:
        partition = DelegatedGraph(operators, ())
        is_float = not any("quantize" in op.op or k.has_scales(op.op) for op in operators)
        for op in ops:
            if k.call_kind(op.op) in k.WEIGHTED:
                is_held = any(partition.candidates(kind, op.shape) for kind in k.WEIGHTED)
                if not is_held or (is_float and k.has_scales(op.op)):
                    return op
        return None


def _without_a_call(shader: Shader, is_described: bool) -> EventLink | None:
    """Link an event that needs no call. Among shaders that describe theirs, a blit has none."""
    if shader.kernel_name == _RESIZE:
        return EventLink(overhead="resizing")
    if shader.is_copy or (shader.is_blit and is_described):
        return EventLink(is_conversion=True)
    return None


def _by_description(shaders: Sequence[Shader], call: BackendCall) -> list[EventLink]:
    """Link shaders whose names describe their calls."""
    stated = stated_calls(shaders)
    sources, note = _sources(stated.ops, call)
    links = []
    for shader, position in zip(shaders, stated.of_shader, strict=True):
        if position is None:
            links.append(EventLink())
            continue
        number = stated.numbers[position]
        described = _stated(stated.ops[position], position if number is None else number)
        links.append(_link(shader, [sources[position]], described, note))
    return links


def _by_order(shaders: Sequence[Shader], call: BackendCall) -> list[EventLink]:
    """Link shaders that have only their own names, through the blob."""
    if not call.ops:
        return [EventLink(note=_NEEDS_BLOB) for _ in shaders]
    try:
        options = calls_of_shaders([shader.kernel_name for shader in shaders], call.ops)
    except EventMismatchError as mismatch:
        return [EventLink(note=str(mismatch)) for _ in shaders]
    sources, note = _sources(call.ops, call)
    links = []
    for shader, positions in zip(shaders, options, strict=True):
        first = min(positions, default=0)
        described = _stated(call.ops[first], first) if len(positions) == 1 else None
        links.append(_link(shader, [sources[at] for at in positions], described, note))
    return links


def _sources(ops: Sequence[BackendOp], call: BackendCall) -> tuple[list[CallSource], str | None]:
    """Return the calls' sources, and why they are not known, if the record does not fit."""
    note = None
    if call.operators:
        try:
            return match(ops, DelegatedGraph(call.operators, call.handles)), None
        except EventMismatchError as mismatch:
            note = str(mismatch)
    return [CallSource(is_added=k.call_kind(op.op) == k.CLONE) for op in ops], note


def _link(
    shader: Shader, sources: Sequence[CallSource], stated: StatedOperator | None, note: str | None
) -> EventLink:
    """Link a shader that belongs to one of these calls' sources."""
    if sources and all(source.is_added for source in sources):
        return EventLink(is_conversion=True)
    if len(sources) != 1 or not sources[0].is_certain:
        return EventLink(stated=stated, note=note)
    operators = sources[0].operators
    # A fused pattern is named after its arithmetic.
    operators = [op for op in operators if kind_of(op) not in ("slice", "cat")] or operators
    if "kv_cache_update" in shader.kernel_name:  # Attention's call also updates the cache.
        read = (producer for op in operators for producer in producers_of(op))
        operators = [op for op in dict.fromkeys(read) if kind_of(op) == "update_cache"] or operators
    return EventLink(operators, stated=stated, note=note)


def _stated(op: BackendOp, number: int) -> StatedOperator:
    return StatedOperator(op.op, f"{k.call_family(op.op)} #{number}", op.shape)


def _is_same_call(ran: BackendOp, held: BackendOp) -> bool:
    """Compare a call in a dump with one in a blob. The dump's result may lack a leading 1."""
    if ran.dtype in _FLOATS and held.dtype in _FLOATS and ran.dtype != held.dtype:
        return False
    is_unsized = ran.shape is None or held.shape is None
    return ran.op == held.op and (
        is_unsized or math.prod(ran.shape or ()) == math.prod(held.shape or ())
    )
