"""Judge the change in a method's whole time, as far as the two runs can support a verdict."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from etdb.queries.diff.builds import Pair
from etdb.queries.diff.medians import (
    CANNOT_TELL,
    FASTER,
    MIN_ITERATIONS,
    SLOWER,
    Shift,
    Timings,
    shift,
)
from etdb.queries.diff.runs import Side
from etdb.queries.latency.caveats import describe_populations
from etdb.text.numbers import counted
from etdb.timing.populations import LEAST_RATIO, Populations

FEW_ITERATIONS = "there are too few iterations"


class Doubt(NamedTuple):
    """Something that keeps a method from passing a gate."""

    #: A few words, to follow "because".
    reason: str
    #: The verdicts that it could not have caused, and which so still stand. None is all of them.
    allows: tuple[str, ...] | None = ()
    #: The whole account, unless a warning about the runs gives it.
    warning: str | None = None


class MethodShift(NamedTuple):
    shift: Shift
    doubts: list[Doubt]
    #: If the iterations are of two kinds, the change in the fast kind alone.
    fast_kind: Shift | None = None

    def fails(self, above_pct: float) -> bool:
        return all(each.fails(above_pct) for each in (self.shift, self.fast_kind) if each)

    @property
    def reason(self) -> str | None:
        """Why the method has no verdict, or None if it has one."""
        if self.shift.verdict != CANNOT_TELL:
            return None
        reasons = (doubt.reason for doubt in self.doubts if doubt.allows is not None)
        return next(reasons, FEW_ITERATIONS)

    def supported(self, found: Shift) -> Shift:
        """Return the method's or a row's shift, without any verdict that a doubt could explain."""
        is_explained = any(
            doubt.allows is not None and found.verdict not in doubt.allows for doubt in self.doubts
        )
        if not is_explained or not found.is_on_both_sides:
            return found
        return found.without_interval(CANNOT_TELL)


def judge_method(base: Side, new: Side, pair: Pair) -> MethodShift:
    found = shift(base.whole(pair.base), new.whole(pair.new))
    if pair.base is None or pair.new is None:
        only = f"only {(base if pair.base else new).name} timed"
        warning = f"{only} {pair.name}, so it is not judged"
        return MethodShift(found, [Doubt(f"{only} it", None, warning)])
    doubts = list(_doubts_of_runs(base, new))
    mixed = base.populations(pair.base), new.populations(pair.new)
    fast_kind = None
    if any(mixed):
        sides = _by_kind(base, pair.base, mixed[0]), _by_kind(new, pair.new, mixed[1])
        fast_kind = shift(sides[0][0], sides[1][0])
        verdict = _verdict_by_kind(*sides, fast_kind, found)
        if verdict and verdict != found.verdict:
            found = found.without_interval(verdict)
        for side, method, kinds in zip((base, new), pair, mixed, strict=True):
            if kinds:
                words = describe_populations(
                    kinds, f"{method} in {side.name}", side.recording.unit.name
                )
                allows = (verdict,) if verdict else ()
                doubts.append(Doubt("its iterations are of two kinds", allows, words))
    sides_short = [
        side.count(method) < MIN_ITERATIONS and not side.run.is_estimated
        for side, method in ((base, pair.base), (new, pair.new))
    ]
    if any(sides_short) and not (base.is_stopped or new.is_stopped):
        stands = MethodShift(found, doubts).supported(found)
        doubts.append(_too_few(base.basis(pair.base), new.basis(pair.new), pair.name, stands))
    judged = MethodShift(found, doubts, fast_kind)
    return judged._replace(shift=judged.supported(found))


def _doubts_of_runs(base: Side, new: Side) -> Iterator[Doubt]:
    for side in (base, new):
        if side.is_stopped:
            yield Doubt(f"the clock of {side.name} never advanced")
    if bool(base.run.is_estimated) != bool(new.run.is_estimated):
        yield Doubt("one side is an estimate and the other a measurement")
    # Logging only adds time. On both sides it adds about the same, which can only hide a change.
    if base.is_logged and new.is_logged:
        yield Doubt("both runs were slowed by logging values", (SLOWER, FASTER))
    elif base.is_logged or new.is_logged:
        side, verdict = (base, SLOWER) if base.is_logged else (new, FASTER)
        yield Doubt(f"{side.name} was slowed by logging values", (verdict,))
    if base.run.id == new.run.id:
        yield Doubt("both sides are the same run", None)
    if base.device and new.device and base.device != new.device:
        yield Doubt("the runs are from different devices", None)


def _too_few(base: str, new: str, method: str, found: Shift) -> Doubt:
    figures = f"each side is {base}" if base == new else f"the sides are {base} and {new}"
    if found.verdict == CANNOT_TELL:
        opening = f"cannot tell whether {method} changed"
    else:
        opening = f"{method} is plainly {found.verdict}, though not by a known amount"
    needed = f"{counted(MIN_ITERATIONS, 'iteration')} a side after the warmup"
    return Doubt(FEW_ITERATIONS, None, f"{opening}: {figures}, and an interval needs {needed}")


def _by_kind(side: Side, method: str, kinds: Populations | None) -> list[Timings]:
    """Return the timings of each kind of iteration, the fast one first."""
    whole = side.whole(method)
    assert whole is not None
    if kinds is None:
        return [whole]
    selected = side.measurements.selected[method]
    return [
        whole._replace(series=whole.series[np.isin(selected, kind.numbers)], starts_cold=False)
        for kind in kinds
    ]


def _verdict_by_kind(
    base: list[Timings], new: list[Timings], fast_kind: Shift, overall: Shift
) -> str | None:
    """Return SLOWER or FASTER if a different mix of the kinds cannot explain the change."""
    verdict = SLOWER if overall.change > 0 else FASTER
    if fast_kind.verdict != verdict or _is_alike(fast_kind):
        return None
    slow_kinds = shift(base[-1], new[-1])
    if len(base) == len(new):
        is_opposite = slow_kinds.verdict in (SLOWER, FASTER) and slow_kinds.verdict != verdict
        return None if is_opposite else verdict
    # A run of only the slow kind has no fast iterations to compare.
    return None if _is_alike(slow_kinds) else verdict


def _is_alike(kinds: Shift) -> bool:
    """Return whether two medians are close enough to be of one kind."""
    return max(kinds.base, kinds.new) < LEAST_RATIO * min(kinds.base, kinds.new)
