"""Group a run's events into the rows of `latency --by`, and label each row."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct, field

from etdb.store.folding import Folding
from etdb.store.labels import (
    MODULE,
    OTHER,
    UNATTRIBUTED,
    UNKNOWN_MODULE,
    common_module,
    module_label,
)
from etdb.store.sharing import shared
from etdb.timing.events import Event
from etdb.timing.recording import Recording
from etdb.values.precisions import combined

RUNTIME = "(runtime overhead)"
UNKNOWN_BACKEND = "(unknown backend)"


class EventGroup(Struct):
    method: str
    name: str
    instruction: int | None
    events: list[Event] = field(default_factory=list)
    operator_id: int | None = None
    phase: str | None = None
    is_by_module: bool = False

    @property
    def kind(self) -> str:
        """MODULE if its time is that of operators, and otherwise UNATTRIBUTED or OTHER."""
        first = self.events[0]
        is_named = first.owners or (self.is_by_module and first.holder)
        return MODULE if is_named else first.part_kind or OTHER

    @property
    def has_estimates(self) -> bool:
        return has_estimates(self.events)


def has_estimates(parts: Sequence[Event]) -> bool:
    """Return whether their sum rests on a backend's estimates. That of whole calls is measured."""
    estimated = {part.parent_id for part in parts if part.is_estimated}
    return bool(estimated and estimated - {part.id for part in parts})


def backend_name(event: Event) -> str | None:
    """Return what to call the event's backend in a label or a sentence."""
    return "delegate" if event.backend == UNKNOWN_BACKEND else event.backend


def _joined(event: Event, names: Iterable[str]) -> str:
    """Join with `+` if the event covers all the operators, or with `|` if it ran one of them."""
    return (" + " if event.kind == "backend" else " | ").join(dict.fromkeys(names))


def _by_kernel(event: Event) -> str | None:
    """Label an event that has no operator, by its kernel if a backend reported one."""
    if event.kind == "backend" and event.part_kind == UNATTRIBUTED:
        return f"({backend_name(event)} {event.kernel})"
    return event.part_name


def op_type_of(event: Event) -> str:
    if len(event.operators) == 1:
        return event.operators[0].op_type
    if event.operators:
        return _joined(event, (operator.op_type for operator in event.operators))
    if event.stated_op and event.part_kind == UNATTRIBUTED:
        return event.stated_op.replace(".", "_")
    return _by_kernel(event) or event.kernel or "(unnamed kernel)"


def operator_of(event: Event) -> str:
    if len(event.operators) == 1:
        return event.operators[0].name
    if event.operators:
        return _joined(event, (operator.name for operator in event.operators))
    if event.written_back:
        return f"(write-back of {event.written_back.name})"
    if event.stated_operator and event.part_kind == UNATTRIBUTED:
        words = filter(None, (event.stated_operator, event.stated_shape))
        return f"({' '.join(words)} at {event.instruction})"
    return _by_kernel(event) or f"({event.kernel or 'kernel'} at {event.instruction})"


def module_of(event: Event, depth: int | None = None, folding: Folding | None = None) -> str:
    owners = event.owners
    if not (owners or event.holder):
        return event.part_name or UNKNOWN_MODULE
    if event.holder:
        path = event.holder
    else:
        path = owners[0].module if len(owners) == 1 else common_module(op.module for op in owners)
    return module_label(folding.fold(path) if folding is not None else path, depth)


def source_of(event: Event) -> str:
    lines = {operator.source for operator in event.owners}
    if len(lines) > 1:
        return "(several lines)"
    return (lines.pop() if lines else event.part_name) or "(unknown source)"


def precision_of(event: Event) -> str:
    if event.operators and all(operator.is_conversion for operator in event.operators):
        return "(quantize and dequantize)"
    return precisions([event]) or event.part_name or "(unknown precision)"


def precisions(events: Iterable[Event]) -> str | None:
    """Return what the events' operators compute in. Conversions count only if there is no other."""
    kinds = {(op.precision, op.is_conversion) for event in events for op in event.owners}
    computing = [precision for precision, is_conversion in kinds if not is_conversion]
    return combined(computing or (precision for precision, _ in kinds))


def instruction_of(event: Event) -> str:
    if event.instruction is None:
        return event.backend or RUNTIME
    if event.backend != "CPU":
        return str(event.backend)
    return event.kernel or op_type_of(event)


_LABELERS: dict[str, Callable[[Event], str]] = {
    "op_type": op_type_of,
    "instruction": instruction_of,
    "operator": operator_of,
    "module": module_of,
    "source": source_of,
    "backend": lambda event: event.runs_on or RUNTIME,
    "method": lambda event: event.method,
    "event": lambda event: event.name,
}
#: The groupings whose figures a load stores. Any other is worked out from the samples when asked.
GROUPINGS = tuple(_LABELERS)
_LABELERS["precision"] = precision_of


def groups_of(
    recording: Recording, by: str, depth: int | None = None, folding: Folding | None = None
) -> list[EventGroup]:
    """Group the parts, so that each is in exactly one group. By event, group all events.

    `depth` and `folding` apply by module. The groups may be shared, so do not change them.
    """
    return shared(_groups_of, recording, by, depth, folding)


def _groups_of(
    recording: Recording, by: str, depth: int | None, folding: Folding | None
) -> list[EventGroup]:
    groups: dict[tuple[str, str, int | None], EventGroup] = {}
    name_of = (lambda event: module_of(event, depth, folding)) if by == "module" else _LABELERS[by]
    keeps_instruction = by in ("instruction", "event")
    for event in recording.events if by == "event" else recording.parts:
        key = (event.method, name_of(event), event.instruction if keeps_instruction else None)
        if (group := groups.get(key)) is not None:
            group.events.append(event)
            continue
        is_one = by == "operator" and len(event.operators) == 1
        operator_id = event.operators[0].id if is_one else None
        groups[key] = EventGroup(*key, [event], operator_id, recording.phase, by == "module")
    return list(groups.values())
