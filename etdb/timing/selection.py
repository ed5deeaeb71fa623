"""Say which of a method's iterations a question uses. They are counted from 0."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from etdb.errors import UsageError
from etdb.text.arguments import option
from etdb.timing.phases import PREFILL, prompts_in
from etdb.timing.recording import PhaseRecording, Recording

#: What `iterations=` takes: the text of `--iterations`, one number, a range, or several numbers.
Iterations = str | int | Iterable[int] | None

_SPAN = r"([0-9]{1,15})(?:(-)([0-9]{1,15})?(?::([0-9]{1,15}))?)?"


class IterationSpan(Struct, frozen=True):
    """Every `step`th iteration from `first` to `last`, both included. None is the run's last."""

    first: int
    last: int | None
    step: int = 1

    def __str__(self) -> str:
        if self.first == self.last:
            return str(self.first)
        last = "" if self.last is None else self.last
        return f"{self.first}-{last}" + (f":{self.step}" if self.step > 1 else "")


class IterationSelection(Struct, frozen=True):
    """The iterations that pass every condition. The default selects all."""

    warmup: int = 0
    #: Empty for no condition.
    spans: tuple[IterationSpan, ...] = ()
    #: The one phase to keep. Pass it to `Recording.by_phase`.
    phase: str | None = None

    @classmethod
    def parse(
        cls, warmup: int = 0, iterations: Iterations = None, phase: str | None = None
    ) -> IterationSelection:
        """Check a question's `warmup`, `iterations` and `phase` arguments, and combine them."""
        if warmup < 0:
            raise UsageError(f"{option('warmup')} cannot be negative, and is {warmup}")
        return cls(warmup, () if iterations is None else _spans_of(iterations), phase)

    @property
    def is_all(self) -> bool:
        """Whether it leaves all of a phase or a run, so that the stored statistics hold."""
        return not self.warmup and not self.spans

    def numbers(self, recording: Recording, method: str) -> NDArray[np.intp]:
        """Return the numbers of the method's selected iterations, in the recording's phase if any.

        In a phase, a warm-up pass is left out unless `spans` name it. `warmup` counts from the
        phase's start, in whole prompts for a prefill, and always leaves the last.
        """
        rows = recording.executions[method]
        if not isinstance(recording, PhaseRecording):
            return np.flatnonzero(self.mask(len(rows)))
        own = [number for number, row in enumerate(rows) if row.phase == recording.phase]
        if not self.spans:
            own = [number for number in own if not rows[number].is_warmup] or own
        if recording.phase is None:
            first = self.warmup
        else:
            starts = [p[0] for p in prompts_in(rows, own)] if recording.phase == PREFILL else own
            first = starts[min(self.warmup, len(starts) - 1)]
        is_named = IterationSelection(first, self.spans).mask(len(rows))
        return np.array([number for number in own if is_named[number]], np.intp)

    def mask(self, count: int) -> NDArray[np.bool_]:
        """Return whether each of a method's `count` iterations is selected."""
        selected = np.full(count, not self.spans)
        for span in self.spans:
            selected[span.first : None if span.last is None else span.last + 1 : span.step] = True
        selected[: self.warmup] = False
        return selected

    def __str__(self) -> str:
        """Name it as the subject of a sentence: `a warmup of 2`, `--iterations 3-10`."""
        words = [option("iterations", ",".join(map(str, self.spans)))] if self.spans else []
        words += [option("phase", self.phase)] if self.phase else []
        words += [f"a warmup of {self.warmup}"] if self.warmup or not words else []
        return " with ".join(words)


ALL_ITERATIONS = IterationSelection()


def condensed(numbers: Sequence[int]) -> tuple[IterationSpan, ...]:
    """Cover ascending numbers with spans. Fewer than three in a row are listed one by one."""
    spans = []
    start = 0
    while start < len(numbers):
        end = min(start + 1, len(numbers) - 1)
        step = numbers[end] - numbers[start]
        while end + 1 < len(numbers) and numbers[end + 1] - numbers[end] == step:
            end += 1
        if end - start < 2:
            end, step = start, 1
        spans.append(IterationSpan(numbers[start], numbers[end], step))
        start = end + 1
    return tuple(spans)


def _spans_of(iterations: str | int | Iterable[int]) -> tuple[IterationSpan, ...]:
    if isinstance(iterations, str):
        return tuple(_parse_span(part.strip(), iterations) for part in iterations.split(","))
    if isinstance(iterations, range) and iterations and iterations.start >= 0 < iterations.step:
        return (IterationSpan(iterations.start, iterations[-1], iterations.step),)
    numbers = list(iterations) if isinstance(iterations, Iterable) else [iterations]
    are_whole = all(isinstance(n, Integral) and not isinstance(n, bool) for n in numbers)
    if not numbers or not are_whole or min(numbers) < 0:
        raise UsageError(
            f"{option('iterations')} takes one or more whole numbers from 0 on, "
            f"and was given {iterations!r}"
        )
    return condensed(sorted({int(number) for number in numbers}))


def _parse_span(part: str, whole: str) -> IterationSpan:
    if match := re.fullmatch(_SPAN, part):
        first, dash, last, step = match.groups()
        end = int(last) if last else None if dash else int(first)
        span = IterationSpan(int(first), end, int(step or 1))
        if span.step and (end is None or end >= span.first):
            return span
    raise UsageError(
        f"{option('iterations', whole)} names no iterations; write 5, 3-10, 3- for the rest, "
        "0-18:2 for every second one, or several of these with commas between"
    )
