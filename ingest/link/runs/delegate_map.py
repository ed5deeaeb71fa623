"""Use the record's delegate map, which some backends fill with the handles of each event."""

from collections.abc import Sequence

from etdb.ingest.backends import backend_named
from etdb.ingest.link.facts import Step
from etdb.ingest.records.ops import Op, group_by_handle
from etdb.store.rows import Row


def mapped_operators(
    step: Step, events: Sequence[Row], operators: Sequence[Op]
) -> dict[int, list[Op]]:
    """Return the operators that the map gives each event, by its id. Empty if it does not fit."""
    backend = backend_named(step.backend)  # Not one whose events only look the same.
    if backend.map_names_events is False or not step.event_handles:
        return {}
    by_handle = group_by_handle(operators)
    found = {}
    for event in events:
        handles = sorted(step.event_handles.get(event.name, ()))
        if own := [op for handle in handles for op in by_handle.get(handle, ())]:
            # (De)quantize nodes share a handle with the operator that they are fused into.
            found[event.id] = [op for op in own if "quantize" not in op.op] or own
        elif handles and not backend.map_names_events:
            return {}  # Its other values may only happen to look like handles.
    return found
