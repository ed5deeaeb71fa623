"""Find the changes in a history: steps in measured times, and any change in other figures."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from etdb.queries.history.change_points import ChangePoint, find_steps
from etdb.queries.history.points import Point
from etdb.queries.history.workloads import Workload
from etdb.text.numbers import number


class PointChange(NamedTuple):
    #: The first point that has the new figure.
    point: Point
    #: The column that gives its amount.
    column: str
    amount: float
    #: A few words for the point's row; None if it may not last.
    brief: str | None
    #: A longer account, for a change in time.
    line: str | None = None


class _Figure(NamedTuple):
    """A figure that is fixed for a build."""

    column: str
    wording: str
    read: Callable[[Point], float | None]


def _delegated(is_final: bool) -> _Figure:
    """Return the delegated percentage, for comparing only builds counted at the same stage."""
    return _Figure(
        "delegated_change_pct",
        "delegated {before:.4g}% to {after:.4g}%",
        lambda point: point.plan.delegated_pct if point.plan.is_final == is_final else None,
    )


_FIGURES = (
    _delegated(is_final=False),
    _delegated(is_final=True),
    _Figure("delegates_change", "delegates {before} to {after}", lambda p: p.plan.delegates),
    _Figure("size_change_bytes", "size {amount:+,} B", lambda p: p.build.bytes),
    _Figure("memory_change_bytes", "memory {amount:+,} B", lambda p: p.plan.memory_bytes),
)


def build_changes(points: Sequence[Point]) -> Iterator[PointChange]:
    """Yield the changes in the fixed figures, along one method's points in one series."""
    # Timing an old build again is no change, so only the first point of each counts.
    builds: dict[str, Point] = {}
    for point in points:
        builds.setdefault(point.model, point)
    for figure in _FIGURES:
        known = [(p, value) for p in builds.values() if (value := figure.read(p)) is not None]
        for (_, before), (point, after) in pairwise(known):
            if amount := after - before:
                brief = figure.wording.format(before=before, after=after, amount=amount)
                yield PointChange(point, figure.column, amount, brief)


class TimeBasis(NamedTuple):
    """What times must share to be compared."""

    is_estimated: bool
    is_cold: bool
    is_logged: bool
    unit: str
    workload: Workload


def like_workloads(points: Sequence[Point]) -> list[Workload]:
    """Return for each point the first workload in the series that is like its own."""
    firsts: list[Workload] = []
    found = []
    for point in points:
        found.append(next(filter(point.workload.is_like, firsts), point.workload))
        if found[-1] not in firsts:
            firsts.append(found[-1])
    return found


def comparable_times(points: Sequence[Point]) -> dict[TimeBasis, list[Point]]:
    comparable: dict[TimeBasis, list[Point]] = defaultdict(list)
    for point, workload in zip(points, like_workloads(points), strict=True):
        for unit in ("ms", "cycles"):
            # A time of zero was below the clock's resolution, and has no ratio to any other.
            if point.times.get(f"p50_{unit}", 0) > 0:
                basis = TimeBasis(
                    bool(point.estimated), point.is_cold, bool(point.logged), unit, workload
                )
                comparable[basis].append(point)
    return comparable


def time_changes(points: Sequence[Point]) -> Iterator[PointChange]:
    """Yield the steps along the points of one method and phase in one series."""
    for (is_estimated, _, _, unit, _), own in comparable_times(points).items():
        medians = [point.times[f"p50_{unit}"] for point in own]
        what = "estimate" if is_estimated else "latency"
        for step in _exact_steps(medians) if is_estimated else find_steps(medians):
            brief = f"{what} {step.pct:+.{1 if abs(step.pct) >= 1 else 3}f}%"
            line = f"{brief}, from {number(step.before)} to {number(step.after)} {unit}"
            line += " a token" * own[0].is_from_log
            if step.is_lasting:
                yield PointChange(own[step.start], "change_pct", step.pct, brief, line)
            else:
                yield PointChange(
                    own[step.start], "unconfirmed_pct", step.pct, None, f"{line}, unconfirmed"
                )


def _exact_steps(times: Sequence[float]) -> list[ChangePoint]:
    """Return every change as a step, since an estimate has no noise."""
    steps = (ChangePoint(index, *pair) for index, pair in enumerate(pairwise(times), 1))
    return [step for step in steps if not math.isclose(step.before, step.after)]
