"""Judge the change in a method's whole time, as far as the two runs can support a verdict."""

from collections.abc import Iterator, Sequence

import numpy as np

from etdb.queries.diff.builds import Pair
from etdb.queries.diff.time import workload
from etdb.queries.diff.time.doubts import Doubt, JudgedPart, MethodShift, one_sided
from etdb.queries.diff.time.medians import FASTER, MIN_ITERATIONS, SLOWER, Shift, Timings, shift
from etdb.queries.diff.time.origin import doubts_of_origin
from etdb.queries.diff.time.runs import Side, TimedRun
from etdb.queries.diff.time.workload import Match
from etdb.queries.latency.caveats import describe_populations
from etdb.timing.groups import EventGroup
from etdb.timing.phases import DECODE, PREFILL, method_label
from etdb.timing.populations import LEAST_RATIO, Populations


def same_work(base: Side, new: Side, pair: Pair) -> Match:
    """Narrow a phase's two sides to the prompts or positions that both have, if there are any."""
    if not (pair.base and base.count(pair.base) and pair.new and new.count(pair.new)):
        return Match()
    names = base.run.name, new.run.name
    if base.phase == PREFILL:
        match = workload.match_prompts(names, base.prompts(pair.base), new.prompts(pair.new))
    elif base.phase != DECODE:
        return Match()
    elif (before := base.positions(pair.base)) and (after := new.positions(pair.new)):
        match = workload.match_positions(names, before, after)
    else:
        sides = (base, pair.base), (new, pair.new)
        unknown = {side.run.name: None for side, method in sides if not side.positions(method)}
        match = workload.match_steps(list(unknown), base.steps(pair.base), new.steps(pair.new))
    if match.kept:
        base.keep(pair.base, match.kept[0])
        new.keep(pair.new, match.kept[1])
    if match.doubt and match.doubt.allows is None and _changed_only_in_attention(base, new, pair):
        return match._replace(doubt=match.doubt._replace(allows=()))
    return match


def _changed_only_in_attention(base: Side, new: Side, pair: Pair) -> bool:
    """Return whether a longer prompt on one side could account for the verdict."""

    def rest(side: Side, method: str) -> Timings | None:
        parts = [e for e in side.measurements.parts[method] if "sdpa" not in (e.kernel or "")]
        return side.time_of(EventGroup(method, "", None, parts))

    verdict = shift(base.whole(pair.base), new.whole(pair.new)).verdict
    others = shift(rest(base, str(pair.base)), rest(new, str(pair.new))).verdict
    return verdict in (SLOWER, FASTER) and others != verdict


def judge_method(base: Side, new: Side, pair: Pair, known: Sequence[Doubt]) -> MethodShift:
    """Judge a method in the sides' phase. `known` are the doubts about the builds and the work."""
    found = shift(base.whole(pair.base), new.whole(pair.new))
    timed = [(side, method) for side, method in zip((base, new), pair, strict=True) if method]
    bases = tuple(side.basis(method) for side, method in timed)
    is_median = all(side.count(method) > 1 for side, method in timed)
    subject = JudgedPart(pair, base.phase, bases, is_median, base.sample)
    if pair.base is None or pair.new is None:
        return one_sided(subject, found, timed[0][0].run.name)
    doubts = [*_doubts_of_runs(base.run, new.run), *known]
    # Setting up only adds time, so it cannot make its own side look faster.
    for (side, method), stands in zip(timed, (SLOWER, FASTER), strict=True):
        if side.is_only_setup(method):
            reason = f"the one iteration of {side.run.name} also sets up its backend's profiling"
            doubts.append(Doubt(reason, (stands,)))
    mixed = base.populations(pair.base), new.populations(pair.new)
    fast_kind = None
    if any(mixed):
        sides = _by_kind(base, pair.base, mixed[0]), _by_kind(new, pair.new, mixed[1])
        fast_kind = shift(sides[0][0], sides[1][0])
        verdict = _verdict_by_kind(*sides, fast_kind, found)
        if verdict and verdict != found.verdict:
            found = found.without_interval(verdict)
        for (side, method), kinds in zip(timed, mixed, strict=True):
            if kinds:
                whose = f"{method_label(method, side.phase)} in {side.run.name}"
                words = describe_populations(kinds, whose, side.recording.unit.name)
                allows = (verdict,) if verdict else ()
                doubts.append(Doubt("its iterations are of two kinds", allows, words))
    is_short = any(
        side.count(method) < MIN_ITERATIONS and not side.run.row.is_estimated
        for side, method in timed
    )
    is_stopped = base.run.is_stopped or new.run.is_stopped
    return MethodShift(subject, found, doubts, fast_kind).settled(is_short and not is_stopped)


def _doubts_of_runs(base: TimedRun, new: TimedRun) -> Iterator[Doubt]:
    for run in (base, new):
        if run.is_stopped:
            yield Doubt(f"the clock of {run.name} never advanced")
    if bool(base.row.is_estimated) != bool(new.row.is_estimated):
        yield Doubt("one side is an estimate and the other a measurement")
    # Logging only adds time. On both sides it adds about the same, which can only hide a change.
    if base.is_logged and new.is_logged and (base.has_estimated_layers or new.has_estimated_layers):
        yield Doubt("both runs logged values, which took further runs of the model")
    elif base.is_logged and new.is_logged:
        yield Doubt("both runs were slowed by logging values", (SLOWER, FASTER))
    elif base.is_logged or new.is_logged:
        run, verdict = (base, SLOWER) if base.is_logged else (new, FASTER)
        yield Doubt(f"{run.name} was slowed by logging values", (verdict,))
    yield from doubts_of_origin(base.origin, new.origin)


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
