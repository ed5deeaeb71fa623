"""Find the candidates that no other beats on every count: time, size, RAM and error.

Delegation is no count. It is a means to speed, and a build gains nothing by it otherwise.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from etdb.queries.compare.candidate import Candidate
from etdb.queries.compare.errors import ROUNDING
from etdb.queries.compare.outcomes import (
    AHEAD,
    BEHIND,
    BETTER,
    EQUAL,
    WORSE,
    FigureRange,
    Outcomes,
    outcomes,
)
from etdb.queries.compare.speed import Races
from etdb.queries.memory.ram import Ram

UNBEATEN, BEATEN, UNDECIDED, FAILED = "unbeaten", "beaten", "undecided", "failed"
TIME, SIZE, RAM, ERROR = "time", "size", "RAM", "error"
#: Figures within these factors are equal.
_TOLERANCES = {SIZE: 1.01, RAM: 1.05, ERROR: 1.05}


class Standing(NamedTuple):
    word: str
    #: Those that beat it or, if it is undecided, those that may.
    rivals: Sequence[Candidate] = ()
    #: If it is undecided, the counts that would decide it.
    open_counts: Sequence[str] = ()


class StandingJudge:
    def __init__(self, races: Races, errors: Mapping[Candidate, float]) -> None:
        self.races, self.errors = races, errors

    def figures(self, own: Candidate, other: Candidate) -> dict[str, Outcomes]:
        """Return how `own` may stand against `other` on each count but time."""
        pair = own, other
        errors = [max(self.errors[c], ROUNDING) if c in self.errors else None for c in pair]
        bounds = {
            SIZE: (FigureRange.of(own.bytes), FigureRange.of(other.bytes)),
            RAM: (_ram(own.ram, other.ram), _ram(other.ram, own.ram)),
            ERROR: (FigureRange.of(errors[0]), FigureRange.of(errors[1])),
        }
        found = {count: outcomes(*bounds[count], _TOLERANCES[count]) for count in bounds}
        if own.model.id == other.model.id:  # What is unknown of one build is the same in each run.
            found |= {count: EQUAL for count in found if len(found[count]) > 1}
        return found

    def standing(self, own: Candidate, candidates: Sequence[Candidate]) -> Standing:
        if own.failure:
            return Standing(FAILED)
        sure, possible, open_counts = [], [], set[str]()
        for rival in candidates:
            if rival is own or rival.failure:
                continue
            counts = list(self.figures(rival, own).items())
            if any(found == BEHIND for _, found in counts):
                continue  # This spares the work of judging their times.
            race = self.races.of(rival, own)
            counts = [*((TIME, found) for found in (*race.shown, *race.others)), *counts]
            found = [each for _, each in counts]
            if AHEAD in found and not any(WORSE in each for each in found):
                sure.append(rival)
            elif BEHIND not in found and any(BETTER in each for each in found):
                possible.append(rival)
                open_counts |= {name for name, each in counts if len(each) > 1}
        if sure:
            return Standing(BEATEN, sure)
        deciding = [name for name in (TIME, SIZE, RAM, ERROR) if name in open_counts]
        return Standing(UNDECIDED, possible, deciding) if possible else Standing(UNBEATEN)


def _ram(own: Ram | None, other: Ram | None) -> FigureRange:
    """Bound the RAM. If only the other's peak was measured, this one may hide as much."""
    if own is None:
        return FigureRange.of(None)
    room = sum(math.inf if p.allowance_bytes is None else p.allowance_bytes for p in own.unknown)
    if own.measured is None and other is not None:
        room += other.rest
    elif own.measured is not None and own.measured.caveat is None:
        room = 0
    return FigureRange(own.total, own.total + room)
