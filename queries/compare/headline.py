"""Say which candidate to pick, and what that costs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from etdb.queries.compare.candidate import Candidate
from etdb.queries.compare.errors import ROUNDING
from etdb.queries.compare.outcomes import AHEAD, BEHIND, WORSE
from etdb.queries.compare.standings import BEATEN, ERROR, RAM, SIZE, Judge, Standing
from etdb.queries.compare.times import Timed
from etdb.store.names import listed
from etdb.text.numbers import number, quantity, scientific
from etdb.text.words import joined
from etdb.timing.phases import DECODE, PREFILL

#: A build with more error than this is not picked: the noise is within 12 dB of the signal.
MAX_ERROR = 0.25
_MAX_NAMED = 3


def some(candidates: Sequence[Candidate]) -> str:
    names = [each.name for each in candidates]
    more = len(names) - _MAX_NAMED
    return joined([*names[:_MAX_NAMED], f"{more:,} more"] if more > 1 else names)


@dataclass
class Choice:
    candidates: Sequence[Candidate]
    times: Mapping[Candidate, Timed]
    judge: Judge
    standings: Mapping[Candidate, Standing]
    #: The one that the headline tells the reader to pick, if it does.
    pick: Candidate | None = None

    def headline(self) -> str:
        """Choose the fastest that works, and word the choice."""
        if len(self.candidates) == 1:
            return self._alone(self.candidates[0])
        working = [each for each in self.candidates if not each.failure]
        if not working:
            return "None can be picked: each failed to run, or gave wrong outputs."
        usable = [each for each in working if self.judge.errors.get(each, 0) <= MAX_ERROR]
        if not usable:
            least = min(working, key=self.judge.errors.__getitem__)
            return f"None can be picked: even {least.name} has an error of {self._error(least)}."
        timed = sorted((each for each in usable if each in self.times), key=self._speed)
        words = [self._fastest(timed, usable) if timed else self._untimed(usable)]
        if timed and (untimed := [each for each in usable if each not in self.times]):
            words.append(f"There is no time for {some(untimed)}, which may be faster.")
        if wrong := [each for each in working if each not in usable]:
            has = f", which has {self._error(wrong[0])}" * (len(wrong) == 1)
            words.append(f"An error over {MAX_ERROR} rules out {some(wrong)}{has}.")
        if failed := [each for each in self.candidates if each.failure]:
            words.append(f"Failed: {some(failed)}.")
        return " ".join(words)

    def _speed(self, candidate: Candidate) -> tuple[bool, bool, float]:
        timed = self.times[candidate]
        return timed.is_estimate, timed.unit != "ms", timed.median

    def _alone(self, only: Candidate) -> str:
        if only.failure:
            return f"{only.name} cannot be used: {only.failure}."
        takes = f", which takes {self._time(only)}" if only in self.times else ""
        return f"There is only {only.name}{takes}, and nothing to compare it with."

    def _untimed(self, usable: Sequence[Candidate]) -> str:
        words = "Cannot tell which to pick: none that can be used has a time."
        sized = sorted((each for each in usable if each.bytes), key=lambda each: each.bytes or 0)
        if len(sized) > 1 and self.judge.figures(sized[0], sized[1])[SIZE] == AHEAD:
            words += f" The smallest is {sized[0].name}."
        return words

    def _fastest(self, timed: Sequence[Candidate], usable: Sequence[Candidate]) -> str:
        first, *rest = timed
        races = {each: self.judge.races.of(first, each) for each in rest}
        if apart := [each for each in rest if races[each].obstacle]:
            reason = races[apart[0]].obstacle
            return (
                f"Cannot tell which to pick: {first.name} takes {self._time(first)}, but that "
                f"cannot be compared with {apart[0].name}, because {reason}."
            )
        tied = [first, *(each for each in rest if not races[each].is_won)]
        pick = self.pick = min(tied, key=self._merit)
        if level := [each for each in tied if each is not pick]:
            lead = (
                f"{self._time(pick)}, and the runs do not show {some(level)} to be clearly faster"
            )
        elif rest:
            ratio = _times(self.times[rest[0]].median, self.times[pick].median)
            lead = f"{self._time(pick)}, where the next, {rest[0].name}, takes {ratio} as long"
        else:
            lead = self._time(pick)
        others = [each for each in usable if each is not pick]
        is_unchecked = pick not in self.judge.errors and any(
            each.model.id != pick.model.id for each in self.candidates
        )
        proviso = ", if its outputs are good enough, which nothing stored shows" * is_unchecked
        words = f"Pick {pick.name}{proviso}: it takes {lead}."
        if costs := list(self._costs(pick, others)):
            return f"{words} The cost is {joined(costs)}."
        found = [self.judge.figures(pick, each) for each in others]
        safe = [n for n in (SIZE, RAM, ERROR) if found and not any(WORSE in f[n] for f in found)]
        return words + f" It costs nothing in {joined(safe)}." * bool(safe)

    def _merit(self, candidate: Candidate) -> tuple[bool, float, float]:
        """Order those that are about as fast: by standing, then by error, and then by size."""
        error = max(self.judge.errors.get(candidate, math.inf), ROUNDING)
        is_beaten = self.standings[candidate].word == BEATEN
        return is_beaten, error, candidate.bytes or math.inf

    def _costs(self, pick: Candidate, others: Sequence[Candidate]) -> Iterator[str]:
        """Word each count on which another is surely better, against the best on that count."""
        errors = self.judge.errors
        better = {
            count: [each for each in others if self.judge.figures(pick, each)[count] == BEHIND]
            for count in (ERROR, SIZE, RAM)
        }
        if better[ERROR]:
            best = min(better[ERROR], key=lambda each: max(errors[each], ROUNDING))
            yield f"an error of {self._error(pick)} ({best.name} has {self._error(best)})"
        for count, size in ((SIZE, lambda c: c.bytes), (RAM, lambda c: c.ram.total)):
            if better[count]:
                best = min(better[count], key=size)
                yield f"{_times(size(pick), size(best))} the {count} of {best.name}"
        timed = [each for each in others if each in self.times and self.times[each].prefill]
        quicker = [each for each in timed if BEHIND in self.judge.races.of(pick, each).others]
        if quicker and (prefill := self.times[pick].prefill):
            best = min(quicker, key=lambda each: self.times[each].prefill or 0)
            yield f"{_times(prefill, self.times[best].prefill or 0)} the prefill of {best.name}"

    def _time(self, candidate: Candidate) -> str:
        timed = self.times[candidate]
        words = "an estimated " * timed.is_estimate + quantity(timed.median, timed.unit)
        if timed.methods == [""]:
            return f"{words} a {timed.phase} token"
        if timed.phase in (DECODE, PREFILL):
            return f"{words} a {'decode step' if timed.phase == DECODE else 'prompt'}"
        return words + f" for one call each of {listed(timed.methods)}" * (len(timed.methods) > 1)

    def _error(self, candidate: Candidate) -> str:
        return scientific(self.judge.errors[candidate], 2)


def _times(more: float, less: float) -> str:
    return f"{number(more / less, 3)} times" if less else "many times"
