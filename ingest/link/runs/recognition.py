"""Recognising which method a dump's iterations executed, since no dump says."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct, field

from etdb.ingest.backends import backend_named
from etdb.ingest.backends.base import Disagreement
from etdb.ingest.link.facts import Method, Step
from etdb.ingest.link.structure import agreement
from etdb.ingest.records.dump import INSTRUCTION_KINDS, KERNEL_PREFIX


class Observed(Struct):
    """The instructions that a pattern's events show."""

    steps: dict[int, Step]
    #: The names of each delegate call's own events, in order.
    inner: dict[int, list[str]]

    @classmethod
    def of(cls, events: Iterable[Any]) -> Observed:
        """From anything with the `event` table's name, kind and instruction_position."""
        steps: dict[int, Step] = {}
        inner: dict[int, list[str]] = {}
        for event in events:
            if event.kind == "backend":
                inner.setdefault(event.instruction_position, []).append(event.name)
            elif event.kind in ("instruction", "kernel"):
                position = event.instruction_position
                step = steps.setdefault(position, Step(position, "kernel"))
                if event.kind == "instruction":
                    step.kind = INSTRUCTION_KINDS[event.name]
                else:
                    step.kernel = event.name.removeprefix(KERNEL_PREFIX)
        return cls(steps, inner)


class Verdict(Struct):
    candidates: list[Method] = field(default_factory=list)
    misfit: str | None = None  # Why the iterations cannot be this model's.
    stand_in: str = "unknown method"  # What to call them unless there is exactly one candidate.


def recognise(patterns: Sequence[Observed], methods: Sequence[Method]) -> list[Verdict]:
    """A verdict for each pattern of executions in one run."""
    described = [method for method in methods if method.program is not None or method.mapped]
    if not described:
        return [Verdict() for _ in patterns]
    if not any(pattern.steps for pattern in patterns):
        # Only whole methods were timed, so any of them may have run.
        return [Verdict(described) for _ in patterns]
    differences = [[_difference(pattern, method) for method in described] for pattern in patterns]
    ran = {index for row in differences for index, found in enumerate(row) if found is None}
    return [
        _verdict(pattern, described, row, ran)
        for pattern, row in zip(patterns, differences, strict=True)
    ]


def _difference(pattern: Observed, method: Method) -> agreement.Difference | None:
    if method.program is not None:
        return agreement.against_program(pattern.steps, method.program)
    return agreement.against_record(pattern.steps, method)


def _verdict(
    pattern: Observed,
    methods: list[Method],
    differences: list[agreement.Difference | None],
    ran: set[int],
) -> Verdict:
    misses = {index: found for index, found in enumerate(differences) if found is not None}
    fitting = [method for index, method in enumerate(methods) if index not in misses]
    if not pattern.steps:
        return Verdict(fitting, stand_in="constant method")
    if fitting:
        return _by_backend_events(pattern, fitting)
    if any(index in ran and miss.position > max(pattern.steps) for index, miss in misses.items()):
        return Verdict(stand_in="unfinished")  # The start of a method that other iterations ran.
    nearest = max(misses, key=lambda index: (bool(methods[index].steps), misses[index].position))
    method = methods[nearest]
    where = "the record" if method.program is None else "the program"
    return Verdict(misfit=misses[nearest].told("the dump", f"{where}'s {method.name}"))


def _by_backend_events(pattern: Observed, methods: list[Method]) -> Verdict:
    """Delegate calls all look alike from outside, but their own events may tell them apart."""
    objections = [next(_contradictions(pattern, method), None) for method in methods]
    possible = [method for method, found in zip(methods, objections, strict=True) if not found]
    if not possible:
        return Verdict(misfit=objections[0])
    exact = [method for method in possible if len(possible) > 1 and _lines_up(pattern, method)]
    return Verdict(exact or possible)


def _calls(pattern: Observed, method: Method) -> list[tuple[Step, list[str]]]:
    return [(method.steps[at], names) for at, names in pattern.inner.items() if at in method.steps]


def _contradictions(pattern: Observed, method: Method) -> Iterator[str]:
    for step, names in _calls(pattern, method):
        if why := backend_named(step.backend).contradiction(names, step.backend_ops):
            yield f"instruction {step.position} of {method.name}, a call of {step.backend}, {why}"


def _lines_up(pattern: Observed, method: Method) -> bool:
    try:
        for step, names in _calls(pattern, method):
            backend_named(step.backend).link(names, step.backend_ops, ())
    except Disagreement:
        return False
    return True
