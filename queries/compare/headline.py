"""Say which candidate to pick, and what that costs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from etdb.queries.compare.candidate import Candidate
from etdb.queries.compare.errors import MAX_ERROR, ROUNDING
from etdb.queries.compare.outcomes import AHEAD, BEHIND, WORSE
from etdb.queries.compare.speed import TOLERANCE
from etdb.queries.compare.standings import BEATEN, ERROR, RAM, SIZE, Standing, StandingJudge
from etdb.queries.compare.times import CandidateTime
from etdb.store.names import listed
from etdb.text.numbers import number, quantity, scientific
from etdb.text.words import joined
from etdb.timing.phases import DECODE, PREFILL

_MAX_NAMED = 3


def some(candidates: Sequence[Candidate]) -> str:
    names = [each.name for each in candidates]
    more = len(names) - _MAX_NAMED
    return joined([*names[:_MAX_NAMED], f"{more:,} more"] if more > 1 else names)


@dataclass
class Recommendation:
    candidates: Sequence[Candidate]
    times: Mapping[Candidate, CandidateTime]
    judge: StandingJudge
    standings: Mapping[Candidate, Standing]
    #: Whether the errors are on random inputs.
    is_on_noise: bool
    #: The one that the headline tells the reader to pick, if it does.
    pick: Candidate | None = None

    def headline(self) -> str:
        """Choose the fastest that works, and word the choice."""
        if len(self.candidates) == 1:
            return self._alone(self.candidates[0])
        working = [each for each in self.candidates if not each.failure]
        if not working:
            return "None can be picked: each failed to run, or gave wrong outputs."
        on_noise = " on random inputs" * self.is_on_noise
        usable = [each for each in working if self.judge.errors.get(each, 0) <= MAX_ERROR]
        if not usable:
            least = min(working, key=self.judge.errors.__getitem__)
            error = self._error(least) + on_noise
            return f"None can be picked: even {least.name} has an error of {error}."
        timed = sorted((each for each in usable if each in self.times), key=self._speed)
        words = [self._fastest(timed, usable) if timed else self._untimed(usable)]
        if timed and (untimed := [each for each in usable if each not in self.times]):
            words.append(f"There is no time for {some(untimed)}, which may be faster.")
        if wrong := [each for each in working if each not in usable]:
            has = f", which has {self._error(wrong[0])}" * (len(wrong) == 1)
            words.append(f"An error over {MAX_ERROR}{on_noise} rules out {some(wrong)}{has}.")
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
        """Pick from the largest set whose times can be compared. `timed` has the fastest first."""
        first, *rest = field = self._comparable(timed)
        reasons = {each: self._obstacle(each, field) for each in timed if each not in field}
        apart = [each for each in reasons if reasons[each]]
        if apart and not rest:
            both = (
                f"{first.name} takes {self._time(first)} and {apart[0].name} {self._time(apart[0])}"
            )
            return f"Cannot tell which to pick: {both}, but {reasons[apart[0]]}."
        limit = TOLERANCE * self.times[first].median
        pick = self.pick = self._best_of([c for c in field if self.times[c].median <= limit])
        is_unchecked = pick not in self.judge.errors and any(
            each.model.id != pick.model.id for each in self.candidates
        )
        proviso = ", if its outputs are good enough, which nothing stored shows" * is_unchecked
        rival = next((each for each in field if each is not pick), None)
        lead = self._lead(pick, rival) if rival else ""
        words = [f"Pick {pick.name}{proviso}: it takes {self._time(pick)}{lead}."]
        others = [each for each in usable if each is not pick]
        found = [self.judge.figures(pick, each) for each in others if each.model != pick.model]
        if costs := list(self._costs(pick, others)):
            words.append(f"The cost is {joined(costs)}.")
        elif safe := [
            n for n in (SIZE, RAM, ERROR) if found and all(WORSE not in f[n] for f in found)
        ]:
            words.append(f"It costs nothing in {joined(safe)}.")
        if apart:
            why = "for one, " * (len({reasons[each] for each in apart}) > 1) + str(
                reasons[apart[0]]
            )
            words.append(f"The time of {some(apart)} cannot be compared with it: {why}.")
        return " ".join(words)

    def _comparable(self, timed: Sequence[Candidate]) -> list[Candidate]:
        largest: list[Candidate] = []
        for place, first in enumerate(timed):
            if len(timed) - place > len(largest):
                later = timed[place + 1 :]
                field = [first, *(c for c in later if not self.judge.races.of(first, c).obstacle)]
                largest = max(largest, field, key=len)
        return largest

    def _obstacle(self, own: Candidate, field: Sequence[Candidate]) -> str | None:
        return next(filter(None, (self.judge.races.of(each, own).obstacle for each in field)), None)

    def _lead(self, pick: Candidate, rival: Candidate) -> str:
        """Word the pick's time against that of the fastest of the others."""
        own, other = self.times[pick].median, self.times[rival].median
        if other <= TOLERANCE * own:
            return f", about as long as {rival.name}"
        words = f", and the next, {rival.name}, {_times(other, own)} as long"
        shown = self.judge.races.of(pick, rival).shown
        if BEHIND in shown:
            return f"{words}, though that is faster in some of its methods"
        return words + ", which may be noise" * any(WORSE in each for each in shown)

    def _best_of(self, tied: list[Candidate]) -> Candidate:
        """Choose among those that are about as fast: by standing, error, size and then time."""
        tied = [each for each in tied if self.standings[each].word != BEATEN] or tied
        tied = [each for each in tied if each in self.judge.errors] or tied
        for count in (ERROR, SIZE):
            tied = [c for c in tied if all(self.judge.figures(c, o)[count] != BEHIND for o in tied)]
        return tied[0]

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
        sizes = {
            SIZE: {each: each.bytes or 0 for each in self.candidates},
            RAM: {each: each.ram.total if each.ram else 0 for each in self.candidates},
        }
        for count, size in sizes.items():
            if better[count]:
                best = min(better[count], key=size.__getitem__)
                yield f"{_times(size[pick], size[best])} the {count} of {best.name}"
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
