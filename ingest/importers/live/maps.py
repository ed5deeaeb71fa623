"""The maps from instructions to debug handles, as a manager or an `ETRecord` holds them."""

from __future__ import annotations

from typing import Any

from etdb.ingest.records.graph import MappedInstruction

Maps = dict[str, list[MappedInstruction]]


def maps_of(holder: Any, prefix: str = "") -> Maps:
    """An `ETRecord` has the manager's attributes, each with the `prefix` of an underscore."""
    handles, delegates, outputs = (
        getattr(holder, prefix + name, None) or {}
        for name in ("debug_handle_map", "delegate_map", "instruction_id_to_num_outs_map")
    )
    return {
        method: _steps(*(table.get(method) or {} for table in (handles, delegates, outputs)))
        for method in {**handles, **delegates}
    }


def kernel_handles(steps: list[MappedInstruction]) -> dict[int, int]:
    return {s.position: s.handles[0] for s in steps if s.handles and s.backend is None}


def _steps(*tables: dict[Any, Any]) -> list[MappedInstruction]:
    # A record that was read back from a file has its positions as text.
    handles, delegates, outputs = ({int(k): v for k, v in table.items()} for table in tables)
    steps = []
    for position in sorted({*handles, *delegates, *outputs}):
        delegate = delegates.get(position, {})
        events = delegate.get("delegate_map") or {}
        steps.append(
            MappedInstruction(
                position,
                _handles(handles.get(position)),
                delegate.get("name"),
                outputs.get(position),
                {str(event): _handles(covered) for event, covered in events.items()},
            )
        )
    return steps


def _handles(entry: Any) -> list[int]:
    listed = entry if isinstance(entry, list | tuple) else [entry]
    return [int(handle) for handle in listed if handle is not None]
