"""Decide whether each method passes `--fail-above`, fails it, or cannot be judged."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from etdb.queries.diff.builds import Build, gains_cpu_work
from etdb.queries.diff.time.doubts import MethodShift
from etdb.queries.diff.time.medians import FASTER, Shift
from etdb.store.names import listed
from etdb.store.rows import grouped
from etdb.text.arguments import option
from etdb.text.numbers import percent_change

PASSES, FAILS, CANNOT_JUDGE = "passes", "fails", "cannot judge"


class Judgement(NamedTuple):
    #: With its phase, if it has one.
    method: str
    outcome: str
    #: Why it fails, or cannot be judged.
    reason: str = ""


def judge(
    totals: Sequence[MethodShift], builds: tuple[Build, Build], limit: float, is_estimate: bool
) -> Iterator[Judgement]:
    for total in totals:
        name, too_few = total.subject.label, total.subject.too_few
        whole, reasons = total.shift, [doubt.reason for doubt in total.doubts]
        if whole.verdict == FASTER and too_few in reasons:
            reasons.remove(too_few)
        if is_estimate and gains_cpu_work(*builds, total.subject.pair):
            reasons.append("more of it runs on the CPU, which the estimates leave out")
        if total.fails(limit):
            above = f"{_slowdown(whole)}, above the limit of {limit:g}%"
            yield Judgement(name, FAILS, f"{name} is {above}")
        elif reasons:
            yield Judgement(name, CANNOT_JUDGE, reasons[0])
        elif whole.passes(limit):
            yield Judgement(name, PASSES)
        else:
            yield Judgement(name, CANNOT_JUDGE, _too_wide(whole, total.subject.sample))


def untimed(totals: Sequence[MethodShift], builds: tuple[Build, Build]) -> Iterator[Judgement]:
    """Yield the methods that both builds have and neither run timed."""
    timed = {name for total in totals for name in total.subject.pair if name is not None}
    if timed <= {name for build in builds for name in build.working}:  # Or a dump's is unknown.
        for name in sorted((builds[0].working.keys() & builds[1].working.keys()) - timed):
            yield Judgement(name, CANNOT_JUDGE, "neither run timed it")


def _slowdown(whole: Shift) -> str:
    if whole.base <= 0:
        return "slower than a time too short for the clock"
    return f"{whole.change_pct:,.1f}% slower"


def _too_wide(whole: Shift, sample: str) -> str:
    if whole.base <= 0:
        return "its time is too short for the clock"
    if math.isnan(whole.high):
        return f"its {sample}s vary too much"
    return f"its change could be anywhere from {interval(whole)}"


def interval(whole: Shift) -> str:
    """Format the bounds of a change as percentages of the base, which must be above zero."""
    low, high = (
        percent_change(max(100 * end / whole.base, -100)) for end in (whole.low, whole.high)
    )
    return f"{low} to {high}"


class Gate(NamedTuple):
    """The outcome for all methods together."""

    judgements: list[Judgement]
    limit: float
    is_strict: bool

    @property
    def outcome(self) -> str:
        if self.failure:
            return FAILS
        return CANNOT_JUDGE if self._unjudged() else PASSES

    @property
    def failure(self) -> str:
        """Why the gate fails, or "" if it does not."""
        reasons = [each.reason for each in self._with(FAILS)]
        if self.is_strict:
            reasons += [f"cannot judge {words}" for words in self._unjudged()]
        return "; ".join(reasons)

    @property
    def headline(self) -> str:
        gate = f"the {self.limit:g}% gate"
        if self._with(FAILS):
            return f"fails {gate}"
        if not (unjudged := "; nor ".join(self._unjudged())):
            return f"passes {gate}"
        if self.is_strict:
            return f"fails {gate}, which is strict and cannot judge {unjudged}"
        passed = listed([each.method for each in self._with(PASSES)])
        return f"{gate} cannot judge {unjudged}" + (f"; it passes only {passed}" if passed else "")

    @property
    def warning(self) -> str | None:
        """What a gate that is not strict let through."""
        if self.is_strict or not self._unjudged():
            return None
        methods = listed([each.method for each in self._with(CANNOT_JUDGE)])
        return f"the gate did not judge {methods}; with {option('strict')}, that is a failure"

    def _with(self, outcome: str) -> list[Judgement]:
        return [each for each in self.judgements if each.outcome == outcome]

    def _unjudged(self) -> list[str]:
        by_reason = grouped((each.reason, each.method) for each in self._with(CANNOT_JUDGE))
        return [f"{listed(methods)}, because {reason}" for reason, methods in by_reason.items()]
