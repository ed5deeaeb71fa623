"""The three maps of an ETRecord, which tie a program's instructions to the graph's nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from etdb.ingest.decoding import json_text as js
from etdb.ingest.decoding.archive import Archive
from etdb.ingest.decoding.span import FormatError
from etdb.ingest.records.graph import MappedInstruction

_Methods = dict[str, dict[int, MappedInstruction]]


def read_maps(archive: Archive) -> dict[str, list[MappedInstruction]]:
    """Each method's instructions, in order. A constant method may be there, with none."""
    methods: _Methods = {}
    for name, add in _MAPS.items():
        if name in archive:
            document = archive.document(name).read()
            try:
                _read_map(js.parse(document), add, methods)
            except FormatError as error:
                raise FormatError(f"damaged {name}: {error}") from error
    return {name: [found[key] for key in sorted(found)] for name, found in methods.items()}


def _read_map(
    saved: object, add: Callable[[MappedInstruction, Any], None], methods: _Methods
) -> None:
    for method, entries in js.optional_mapping(saved, "a table of methods").items():
        instructions = methods.setdefault(js.text(method), {})
        for key, entry in js.optional_mapping(entries, "a table of instructions").items():
            position = js.decimal(key, "an instruction's position")
            if position < 0:
                raise FormatError("an instruction's position is negative")
            add(instructions.setdefault(position, MappedInstruction(position, [])), entry)


def _handles(saved: object) -> list[int]:
    """A node that a pass made without a handle is null in some releases."""
    handles = saved if isinstance(saved, list) else [saved]
    return [js.integer(handle, "a debug handle") for handle in handles if handle is not None]


def _add_handles(instruction: MappedInstruction, saved: object) -> None:
    instruction.handles = _handles(saved)


def _add_delegate(instruction: MappedInstruction, saved: object) -> None:
    delegate = js.mapping(saved, "a delegate")
    instruction.backend = js.text(delegate.get("name"), "a backend's name")
    events = js.optional_mapping(delegate.get("delegate_map"), "a backend's events")
    instruction.event_handles = {js.text(key): _handles(found) for key, found in events.items()}


def _add_output_count(instruction: MappedInstruction, saved: object) -> None:
    instruction.output_count = js.integer(saved, "a count of outputs")
    if instruction.output_count < 0:
        raise FormatError("a count of outputs is negative")


_MAPS = {
    "debug_handle_map": _add_handles,
    "delegate_map": _add_delegate,
    "instruction_id_to_num_outs_map": _add_output_count,
}
