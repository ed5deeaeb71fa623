"""Find whether a method's iterations are of two kinds, as when it is run on two input sizes.

Their times must fall into two sizeable groups with a wide gap between. A busy machine can do that
too, so the less regular their order is, the more is asked of them.
`benchmarks/evidence/mixed_iterations.py` measures how often this is wrong.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdb.store.rows import Row
from etdb.timing.measure import Measurements, Series
from etdb.timing.phases import DECODE, PREFILL
from etdb.timing.selection import IterationSpan, condensed

Numbers = NDArray[np.intp]
Flags = NDArray[np.bool_]

#: The least ratio between the two medians that is ever reported.
LEAST_RATIO = 1.25


class _Demands(NamedTuple):
    """What the two groups must have: a ratio of medians, and each a count and a share of all."""

    ratio: float
    iterations: int
    share: float


_IN_A_CYCLE = _Demands(LEAST_RATIO, 3, 0.12)
_IN_A_BROKEN_CYCLE = _Demands(2, 7, 0.12)
_IN_TWO_BLOCKS = _Demands(2, 4, 0.2)
_IN_NO_ORDER = _Demands(2, 5, 0.35)

#: The gap is at least this many times the spread of the times on either side of it.
_GAP_PER_SPREAD = 1.5
#: This share of the iterations may lie in the gap, or break the order.
_STRAYS = 0.08
_LONGEST_CYCLE = 8
_LEAST_CYCLES = 3
_MOST_SPANS = 6


class Population(NamedTuple):
    numbers: Numbers
    median: float  # In the unit of the times that were given.
    #: Its iterations, as `--iterations` takes them; only the first, if they are in no order.
    iterations: str
    phase: str | None = None


class Populations(NamedTuple):
    fast: Population
    slow: Population


def two_populations(times: Series, numbers: Numbers) -> Populations | None:
    """Split the iterations with these times and numbers, or return None if they are of one kind.

    Iteration 0 is left out, since it is cold.
    """
    times, numbers = times[numbers > 0], numbers[numbers > 0]
    for threshold in _gaps(times):
        is_slow = times > threshold
        medians = [float(np.median(times[own])) for own in (~is_slow, is_slow)]
        demands, spans = _order_of(is_slow, numbers)
        fewest = min(is_slow.sum(), (~is_slow).sum())
        is_sizeable = fewest >= max(demands.iterations, demands.share * times.size)
        if is_sizeable and medians[1] >= demands.ratio * medians[0]:
            kinds = zip((~is_slow, is_slow), medians, spans, strict=True)
            return Populations(
                *(Population(numbers[own], p50, ",".join(map(str, at))) for own, p50, at in kinds)
            )
    return None


def populations_in(measurements: Measurements, method: str) -> Populations | None:
    """Split a method's selected iterations, if the same parts are slow in all the slow ones.

    A larger input slows the same layers each time. The scheduler stops a different one each time,
    which moves no layer's median. The medians are in the run's unit. A prefill's calls are as long
    as their prompts, so they are never split.
    """
    if measurements.recording.phase == PREFILL:
        return None
    numbers, ticks = measurements.selected[method], measurements.recording.unit.ticks
    found = two_populations(measurements.method_time(method) / ticks, numbers)
    if found is None:
        return None
    executions = measurements.recording.executions[method]
    if measurements.recording.phase == DECODE and _follow_context(found, executions):
        return None
    fast, slow = (np.searchsorted(numbers, kind.numbers) for kind in found)
    parts = (measurements.time_of(method, [part]) / ticks for part in measurements.parts[method])
    explained = sum(np.median(times[slow]) - np.median(times[fast]) for times in parts)
    if explained < (found.slow.median - found.fast.median) / 2:
        return None
    return Populations(*(kind._replace(phase=measurements.recording.phase) for kind in found))


def _follow_context(found: Populations, executions: Sequence[Row]) -> bool:
    """Return whether a longer context can explain the slower kind of decode step.

    The kinds must be the replies to different prompts, since within one reply the context grows
    with no gap. Time can then rise as much as the position does, but no more.
    """
    fast, slow = ([executions[number] for number in kind.numbers.tolist()] for kind in found)
    replies = [Counter(row.generation_id for row in rows) for rows in (fast, slow)]
    if (replies[0] & replies[1]).total() > _STRAYS * (len(fast) + len(slow)):
        return False
    if any(row.token_position is None for row in (*fast, *slow)):
        return True
    early, late = (np.median([row.token_position + 1 for row in rows]) for rows in (fast, slow))
    return bool(found.slow.median / found.fast.median <= late / early)


def _gaps(times: Series) -> list[float]:
    """Return a time in each of the three widest gaps that stand out, widest first."""
    side = max(_IN_A_CYCLE.iterations, int(_IN_A_CYCLE.share * times.size))
    # A clock that reads 0 is too coarse to show that two times differ by any ratio.
    if times.size < 2 * side or times.min() <= 0:
        return []
    ordered = np.log(np.sort(times))
    skipped = int(_STRAYS * times.size / 2)
    # Each cut is the number of times below it. The nearest on each side may be strays.
    cuts = np.arange(side, times.size - side + 1)
    below, above = ordered[cuts - 1 - skipped], ordered[cuts + skipped]
    spread = np.maximum(below - ordered[cuts - side], ordered[cuts + side - 1] - above)
    stands_out = above - below > np.maximum(_GAP_PER_SPREAD * spread, np.log(LEAST_RATIO) / 2)
    cuts = cuts[stands_out]
    widths = ordered[cuts] - ordered[cuts - 1]
    widest = [index for index in np.argsort(-widths, kind="stable")[:3] if widths[index] > 0]
    return [float(np.exp(ordered[cuts[index]] - widths[index] / 2)) for index in widest]


def _order_of(is_slow: Flags, numbers: Numbers) -> tuple[_Demands, list[tuple[IterationSpan, ...]]]:
    """Return what the order of the iterations demands, and the spans of the fast and slow ones."""
    strays = int(_STRAYS * is_slow.size)
    for period in range(2, min(_LONGEST_CYCLE, is_slow.size // _LEAST_CYCLES) + 1):
        places = [own for n in range(period) if (own := numbers % period == n).any()]
        usual = [bool(is_slow[own].mean() > 0.5) for own in places]
        odd = sum((is_slow[own] != slow).sum() for own, slow in zip(places, usual, strict=True))
        if odd <= strays and len(set(usual)) == 2:
            cycles = [condensed(numbers[own].tolist()) for own in places]
            by_kind = [
                chain(*(cycle for cycle, slow in zip(cycles, usual, strict=True) if slow == kind))
                for kind in (False, True)
            ]
            demands = _IN_A_BROKEN_CYCLE if odd else _IN_A_CYCLE
            return demands, [tuple(sorted(own, key=lambda span: span.first)) for own in by_kind]
    spans = [condensed(numbers[own].tolist())[:_MOST_SPANS] for own in (~is_slow, is_slow)]
    # Slow iterations that come first may be warming up, so that order is no evidence.
    slow_come_last = is_slow[: (~is_slow).sum()].sum() <= strays / 2
    return _IN_TWO_BLOCKS if slow_come_last else _IN_NO_ORDER, spans
