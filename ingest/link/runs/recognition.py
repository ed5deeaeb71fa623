"""Work out which method a dump's iterations ran, which a dump does not record."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct, field

from etdb.ingest.backends import backend_named
from etdb.ingest.backends.base import BackendCall, EventMismatchError
from etdb.ingest.link.facts import MethodFacts, Step
from etdb.ingest.link.structure import agreement
from etdb.ingest.records.dump import INSTRUCTION_KINDS, KERNEL_PREFIX, STEP_EVENT

#: What iterations are called, in parentheses, if they have no one method.
UNKNOWN, CONSTANT, UNFINISHED = "unknown method", "constant method", "unfinished"
UNSPLIT = "several inferences"


class Observed(Struct):
    """The instructions that a pattern's events show."""

    steps: dict[int, Step]
    #: The names of each delegate call's own events, in order.
    inner: dict[int, list[str]]
    is_stepped: bool = False  # They were run with `Method::step`, so the caller may have stopped.
    is_partial: bool = False  # Stepped, and the dump suggests that they did not run to the end.
    is_unsplit: bool = False  # Stepped, and stored as one iteration, as format 0001 has them.

    @classmethod
    def of(cls, events: Iterable[Any]) -> Observed:
        """Build it from objects with the `event` table's name, kind and instruction_position."""
        steps: dict[int, Step] = {}
        inner: dict[int, list[str]] = {}
        step_events = []
        for event in events:
            if event.name == STEP_EVENT:
                step_events.append(event)
            elif event.kind == "backend":
                inner.setdefault(event.instruction_position, []).append(event.name)
            elif event.kind in ("instruction", "kernel"):
                position = event.instruction_position
                step = steps.setdefault(position, Step(position, "kernel"))
                if event.kind == "instruction":
                    step.kind = INSTRUCTION_KINDS[event.name]
                else:
                    step.kernel = event.name.removeprefix(KERNEL_PREFIX)
        is_partial = any(event.kind != "method" for event in step_events)
        is_unsplit = any(event.instruction_position is not None for event in step_events)
        return cls(steps, inner, bool(step_events), is_partial, is_unsplit)


class MethodMatch(Struct):
    candidates: list[MethodFacts] = field(default_factory=list)
    mismatch: str | None = None  # Why the iterations do not fit this model.
    placeholder: str = UNKNOWN  # Their name, unless there is exactly one candidate.


def recognise(patterns: Sequence[Observed], methods: Sequence[MethodFacts]) -> list[MethodMatch]:
    """Return the methods that fit each execution pattern of one run."""
    described = [method for method in methods if method.program is not None or method.mapped]
    if not any(pattern.steps for pattern in patterns):
        # Only whole methods were timed, so any of them may have run.
        return [_unfinished(p) if p.is_partial else MethodMatch(described) for p in patterns]
    if not described:
        return [_match_without_methods(pattern) for pattern in patterns]
    differences = [[_difference(pattern, method) for method in described] for pattern in patterns]
    ran = {index for row in differences for index, found in enumerate(row) if found is None}
    return [
        _match_pattern(pattern, described, row, ran)
        for pattern, row in zip(patterns, differences, strict=True)
    ]


def _unfinished(pattern: Observed) -> MethodMatch:
    return MethodMatch(placeholder=UNSPLIT if pattern.is_unsplit else UNFINISHED)


def _match_without_methods(pattern: Observed) -> MethodMatch:
    if pattern.is_partial:
        return _unfinished(pattern)
    return MethodMatch() if pattern.steps else MethodMatch(placeholder=CONSTANT)


def _difference(pattern: Observed, method: MethodFacts) -> agreement.Difference | None:
    if method.program is not None:
        return agreement.against_program(pattern.steps, method.program)
    return agreement.against_record(pattern.steps, method)


def _reaches_end(pattern: Observed, method: MethodFacts) -> bool:
    """Return whether stepped iterations ran to the end. In a last branch, any part would fit."""
    if method.program is None:
        return not pattern.is_partial
    last = method.program[max(pattern.steps)]
    return len(method.program) in (last.position + 1, last.jump_target)


def _match_pattern(
    pattern: Observed,
    methods: list[MethodFacts],
    differences: list[agreement.Difference | None],
    ran: set[int],
) -> MethodMatch:
    misses = {index: found for index, found in enumerate(differences) if found is not None}
    fitting = [method for index, method in enumerate(methods) if index not in misses]
    if not pattern.steps:
        return MethodMatch(fitting, placeholder=CONSTANT)
    begun = {index for index, miss in misses.items() if miss.position > max(pattern.steps)}
    # What looks like the start of a method that ran may be the whole of a shorter one.
    if pattern.is_unsplit or (pattern.is_partial and not ran & begun):
        return _unfinished(pattern)
    if whole := [each for each in fitting if not pattern.is_stepped or _reaches_end(pattern, each)]:
        return _by_backend_events(pattern, whole)
    if fitting or ran & begun:
        return _unfinished(pattern)
    # With no whole iteration to show that it is this model's, its backends' events must.
    if pattern.is_stepped and any(_events_align(pattern, methods[index]) for index in begun):
        return _unfinished(pattern)
    nearest = max(misses, key=lambda index: (bool(methods[index].steps), misses[index].position))
    method = methods[nearest]
    where = "the record" if method.program is None else "the program"
    return MethodMatch(mismatch=misses[nearest].describe("the dump", f"{where}'s {method.name}"))


def _by_backend_events(pattern: Observed, methods: list[MethodFacts]) -> MethodMatch:
    """Narrow the methods down by their backends' events, as all delegate calls look the same."""
    contradictions = [next(_contradictions(pattern, method), None) for method in methods]
    possible = [method for method, found in zip(methods, contradictions, strict=True) if not found]
    if not possible:
        return MethodMatch(mismatch=contradictions[0])
    exact = [method for method in possible if len(possible) > 1 and _events_align(pattern, method)]
    return MethodMatch(exact or possible)


def _calls(pattern: Observed, method: MethodFacts) -> list[tuple[Step, list[str]]]:
    return [(method.steps[at], names) for at, names in pattern.inner.items() if at in method.steps]


def _contradictions(pattern: Observed, method: MethodFacts) -> Iterator[str]:
    for step, names in _calls(pattern, method):
        if why := backend_named(step.backend).contradiction(names, step.backend_ops):
            yield f"instruction {step.position} of {method.name}, a call of {step.backend}, {why}"


def _events_align(pattern: Observed, method: MethodFacts) -> bool:
    try:
        for step, names in _calls(pattern, method):
            backend_named(step.backend).link_events(BackendCall(names, step.backend_ops))
    except EventMismatchError:
        return False
    return True
