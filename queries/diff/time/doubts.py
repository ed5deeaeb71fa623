"""A method's change in time, with whatever keeps the two runs from supporting a verdict on it."""

from typing import NamedTuple

from etdb.queries.diff.builds import Pair
from etdb.queries.diff.time.medians import CANNOT_TELL, MIN_ITERATIONS, Shift
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.timing.phases import DECODE, PREFILL, method_label

ITERATION = "iteration"


class Doubt(NamedTuple):
    """Something that keeps a method from passing a gate."""

    #: A few words, to follow "because".
    reason: str
    #: The verdicts that it could not have caused, and which so still stand. None is all of them.
    allows: tuple[str, ...] | None = ()
    #: The whole account, unless a warning about the runs gives it.
    warning: str | None = None


class JudgedPart(NamedTuple):
    """What is judged: a method, or one phase of it. A runner's log names no method."""

    pair: Pair
    phase: str | None
    #: What the figure is on each side that has it, in a few words.
    bases: tuple[str, ...]
    #: Whether each of those is a median of several samples.
    is_median: bool
    #: What one sample is.
    sample: str = ITERATION

    @property
    def label(self) -> str:
        return method_label(self.pair.name, self.phase) if self.pair.name else str(self.phase)

    @property
    def basis(self) -> str:
        is_alike = len(self.bases) == 2 and self.bases[0] == self.bases[1]
        return f"{self.bases[0]} on each side" if is_alike else " with ".join(self.bases)

    @property
    def too_few(self) -> str:
        return f"there are too few {self.sample}s"


class MethodShift(NamedTuple):
    subject: JudgedPart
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
        return next(reasons, self.subject.too_few)

    def supported(self, found: Shift) -> Shift:
        """Return the method's or a row's shift, without any verdict that a doubt could explain."""
        is_explained = any(
            doubt.allows is not None and found.verdict not in doubt.allows for doubt in self.doubts
        )
        if not is_explained or not found.is_on_both_sides:
            return found
        return found.without_interval(CANNOT_TELL)

    def settled(self, is_short: bool) -> "MethodShift":
        """Apply the doubts to its own shift. `is_short` adds that a side has too few samples."""
        found = self.supported(self.shift)
        doubts = [*self.doubts, _too_few(self.subject, found)] if is_short else self.doubts
        return self._replace(shift=found, doubts=doubts)


def one_sided(subject: JudgedPart, found: Shift, run: str) -> MethodShift:
    """Return the shift of something that only `run` timed."""
    warning = f"only {run} timed {subject.label}, so it is not judged"
    return MethodShift(subject, found, [Doubt(f"only {run} timed it", None, warning)])


def _too_few(subject: JudgedPart, found: Shift) -> Doubt:
    base, new = subject.bases
    figures = f"each side is {base}" if base == new else f"the sides are {base} and {new}"
    if found.verdict == CANNOT_TELL:
        opening = f"cannot tell whether {subject.label} changed"
    else:
        opening = f"{subject.label} is plainly {found.verdict}, though not by a known amount"
    needed = f"{counted(MIN_ITERATIONS, subject.sample)} a side"
    if subject.sample == ITERATION:
        needed += " after the warmup"
    elif subject.phase == PREFILL and subject.pair.name:
        needed += f"; record more, or leave it out with {option('phase', DECODE)}"
    return Doubt(subject.too_few, None, f"{opening}: {figures}, and an interval needs {needed}")
