"""Say how one figure may stand against another. The answer is the set of what is possible."""

import math
from typing import NamedTuple

BETTER, SAME, WORSE = "better", "same", "worse"

Outcomes = frozenset[str]
UNKNOWN: Outcomes = frozenset({BETTER, SAME, WORSE})
EQUAL: Outcomes = frozenset({SAME})
AHEAD: Outcomes = frozenset({BETTER})
BEHIND: Outcomes = frozenset({WORSE})


class FigureRange(NamedTuple):
    low: float
    high: float

    @classmethod
    def of(cls, figure: float | None) -> "FigureRange":
        return cls(0, math.inf) if figure is None else cls(figure, figure)


def outcomes(own: FigureRange, other: FigureRange, tolerance: float) -> Outcomes:
    """Compare figures of which less is better. Those within a factor of `tolerance` are equal."""
    possible = {
        BETTER: own.low * tolerance < other.high,
        WORSE: own.high > other.low * tolerance,
        SAME: own.low <= other.high * tolerance and own.high * tolerance >= other.low,
    }
    return frozenset(outcome for outcome, is_possible in possible.items() if is_possible)


def mirrored(found: Outcomes) -> Outcomes:
    """Return the same outcomes as the other side sees them."""
    return frozenset({BETTER: WORSE, WORSE: BETTER}.get(each, each) for each in found)
