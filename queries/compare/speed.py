"""Judge which of two candidates is faster, by the tests of noise and conditions in `diff`."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from etdb.errors import NoDataError, UsageError
from etdb.notes import collect_notes
from etdb.queries.compare.candidate import Candidate
from etdb.queries.compare.outcomes import (
    AHEAD,
    BEHIND,
    EQUAL,
    UNKNOWN,
    FigureRange,
    Outcomes,
    mirrored,
    outcomes,
)
from etdb.queries.compare.times import CandidateTime
from etdb.queries.diff.blocks import Blocks
from etdb.queries.diff.builds import Build
from etdb.queries.diff.options import DiffOptions
from etdb.queries.diff.time import workload
from etdb.queries.diff.time.doubts import Doubt, MethodShift
from etdb.queries.diff.time.logs import LoggedRun, compare_logs
from etdb.queries.diff.time.medians import CANNOT_TELL, FASTER, SLOWER
from etdb.queries.diff.time.profiles import Times, compare_runs
from etdb.queries.diff.time.runs import TimedRun
from etdb.store import schema as s
from etdb.store.views import view
from etdb.timing.phases import PREFILL
from etdb.values.literals import parse_sizes

#: Times within this factor are equal. One build differs by as much from one process to the next.
TOLERANCE = 1.05


class Race(NamedTuple):
    """How one candidate's times stand against another's."""

    #: For each method, in the phase that the rows show.
    shown: tuple[Outcomes, ...] = (UNKNOWN,)
    #: For an LLM's other phases.
    others: tuple[Outcomes, ...] = ()
    #: What, other than noise, keeps the shown times from being compared; a clause.
    obstacle: str | None = None
    warnings: tuple[str, ...] = ()

    def mirrored(self) -> "Race":
        shown, others = (tuple(map(mirrored, own)) for own in (self.shown, self.others))
        return self._replace(shown=shown, others=others)


class Races:
    """Judges each pair once, when it is first asked for."""

    def __init__(
        self,
        connection: sa.Connection,
        times: Mapping[Candidate, CandidateTime],
        options: DiffOptions,
    ) -> None:
        self._connection, self._times, self._options = connection, times, options
        self._builds = {each: Build(connection, each.model) for each in times}
        self._contexts = workload.context_lengths(connection, [each.model.id for each in times])
        self._inputs = {each: _input_sizes(connection, timed) for each, timed in times.items()}
        self._judged: dict[tuple[Candidate, Candidate], Race] = {}

    def of(self, own: Candidate, other: Candidate) -> Race:
        if own not in self._times or other not in self._times:
            return Race()
        if (own, other) not in self._judged:
            race = self._judged[own, other] = self._judge(own, other)
            self._judged[other, own] = race.mirrored()
        return self._judged[own, other]

    def _judge(self, own: Candidate, other: Candidate) -> Race:
        new, base = self._times[own], self._times[other]
        if new.run.row.id == base.run.row.id:
            return Race((EQUAL,), warnings=(f"{other.name} and {own.name} are the same run",))
        try:
            with collect_notes():  # They are about two sides, and would be repeated for each pair.
                times = self._diff(other, own)
        except (NoDataError, UsageError) as error:
            why = "one time is in cycles" if new.unit != base.unit else "they timed different work"
            return Race(obstacle=why, warnings=(str(error),))
        methods = {*new.methods, *base.methods}
        totals = [t for t in times.judged if t.subject.phase or t.subject.pair.name in methods]
        shown = [t for t in totals if t.subject.phase in (new.phase, base.phase)] or totals
        obstacle = next(filter(None, map(_obstacle, shown)), None)
        has_several = max(len(new.methods), len(base.methods)) > 1
        if has_several and new.methods != base.methods and not (new.phase or base.phase):
            obstacle = "they timed different methods"
        if new.is_estimate and base.is_estimate:
            obstacle = "both times are estimates"
        of_doubts = (d.warning for t in totals for d in t.doubts if d.reason != t.subject.too_few)
        return Race(
            (UNKNOWN,) if obstacle or not shown else tuple(map(_outcomes, shown)),
            tuple(_other_outcomes(total) for total in totals if total not in shown),
            obstacle,
            (*times.run_warnings, *filter(None, of_doubts)),
        )

    def _diff(self, base: Candidate, new: Candidate) -> Times:
        before, after = self._times[base].run, self._times[new].run
        doubts = list(self._doubts(base, new))
        if isinstance(before, LoggedRun) and isinstance(after, LoggedRun):
            return compare_logs(self._connection, before, after, doubts, self._options)
        assert isinstance(before, TimedRun) and isinstance(after, TimedRun)
        blocks = Blocks(self._connection, [base.model.id, new.model.id], fold=False)
        builds = self._builds[base], self._builds[new]
        return compare_runs(before, after, builds, blocks, doubts, self._options)

    def _doubts(self, base: Candidate, new: Candidate) -> Iterator[Doubt]:
        contexts = (self._contexts.get(each.model.id) for each in (base, new))
        if doubt := workload.context_doubt((base.name, new.name), *contexts):
            yield doubt
        # `etdb run` tags its runs, so a dump without a tag is as likely to be from a phone.
        tagged = [c.name for c in (base, new) if "device" in self._times[c].run.origin.tags]
        if len(tagged) == 1:
            yield Doubt(f"only {tagged[0]} has a device tag")
        before, after = self._inputs[base], self._inputs[new]
        if differing := [name for name in before if after.get(name, before[name]) != before[name]]:
            yield Doubt(
                "their inputs differ in size",
                warning=f"{base.name} and {new.name} ran {differing[0]} on inputs of different "
                "sizes, so a difference in time may be only one in work",
            )


def _obstacle(total: MethodShift) -> str | None:
    """Return the first doubt that could account for the verdict, other than too few samples."""
    for doubt in total.doubts:
        if doubt.reason != total.subject.too_few and total.shift.verdict not in (
            doubt.allows or ()
        ):
            return doubt.reason
    return None


def _outcomes(total: MethodShift) -> Outcomes:
    found = total.shift
    if math.isnan(found.low) or total.doubts:
        return {FASTER: AHEAD, SLOWER: BEHIND}.get(found.verdict, UNKNOWN)
    bounds = FigureRange(found.base + found.low, found.base + found.high)
    return outcomes(bounds, FigureRange.of(found.base), TOLERANCE)


def _other_outcomes(total: MethodShift) -> Outcomes:
    """Judge a phase that is not shown. A dump seldom has prompts enough for a verdict on prefill.

    The side that measured less is then taken to be no worse, though not to be better.
    """
    if _obstacle(total):
        return UNKNOWN
    found = total.shift
    if total.subject.phase == PREFILL and found.verdict == CANNOT_TELL:
        return EQUAL | outcomes(FigureRange.of(found.new), FigureRange.of(found.base), TOLERANCE)
    return _outcomes(total)


def _input_sizes(connection: sa.Connection, timed: CandidateTime) -> dict[str, set[int]]:
    """Count the input elements of each method's calls, if the test cases or the program tell."""
    if timed.phase:
        return {}  # `diff` matches an LLM's prompts and positions.
    run, t, io = timed.run.row, s.tensor.c, view("method_io").c
    ran = sa.select(s.iteration_case.c.test_case_id).join(s.iteration)
    given = (
        sa.select(s.method.c.name, t.test_case_id, t.shape)
        .select_from(s.tensor.join(s.test_case).join(s.method))
        .where(t.kind == "input", t.test_case_id.in_(ran.where(s.iteration.c.run_id == run.id)))
    )
    inputs = io.model_id == run.model_id, io.kind == "input"
    dynamic = sa.select(io.method).where(*inputs, io.is_dynamic).correlate(None)
    stated = sa.select(io.method, io.method_id, io.shape).where(*inputs, io.method.not_in(dynamic))
    totals: dict[str, dict[int, int]] = {}
    for method, case, shape in connection.execute(given).all() or connection.execute(stated):
        if method in timed.methods and (sizes := parse_sizes(shape)) is not None:
            cases = totals.setdefault(method, {})
            cases[case] = cases.get(case, 0) + math.prod(sizes)
    return {method: set(cases.values()) for method, cases in totals.items()}
