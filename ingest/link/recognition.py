"""Recognising which method a dump's iterations executed, since no dump says."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from etdb.ingest.link import agreement
from etdb.ingest.link.facts import Method, Step
from etdb.ingest.vocabulary import INSTRUCTION_KINDS, KERNEL_PREFIX


@dataclass
class Observed:
    """The instructions that a pattern's events show."""

    steps: dict[int, Step]

    @classmethod
    def of(cls, events: Iterable[Any]) -> Observed:
        """From anything with the `event` table's name, kind and instruction_position."""
        steps: dict[int, Step] = {}
        for event in events:
            if event.kind in ("instruction", "kernel"):
                position = event.instruction_position
                step = steps.setdefault(position, Step(position, "kernel"))
                if event.kind == "instruction":
                    step.kind = INSTRUCTION_KINDS[event.name]
                else:
                    step.kernel = event.name.removeprefix(KERNEL_PREFIX)
        return cls(steps)


@dataclass
class Verdict:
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
        return Verdict(fitting)
    if any(index in ran and miss.position > max(pattern.steps) for index, miss in misses.items()):
        return Verdict(stand_in="unfinished")  # The start of a method that other iterations ran.
    nearest = max(misses, key=lambda index: (bool(methods[index].steps), misses[index].position))
    method = methods[nearest]
    where = "the record" if method.program is None else "the program"
    return Verdict(misfit=misses[nearest].told("the dump", f"{where}'s {method.name}"))
