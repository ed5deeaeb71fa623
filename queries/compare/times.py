"""Read each candidate's median time, as `latency` or a runner's log gives it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import sqlalchemy as sa

from etdb.errors import NoDataError, UsageError
from etdb.notes import warn
from etdb.queries.choice import timed_methods
from etdb.queries.compare.candidate import Candidate
from etdb.queries.diff.time.logs import LoggedRun, logged_run, selected_generations
from etdb.queries.diff.time.runs import Side, TimedRun
from etdb.queries.latency.caveats import describe_populations
from etdb.store import names
from etdb.text.words import joined
from etdb.timing import conditions
from etdb.timing.phases import DECODE, PREFILL, method_label, require_phase
from etdb.timing.selection import IterationSelection


@dataclass
class CandidateTime:
    """A candidate's run. It has a phase of None unless it is an LLM's."""

    run: TimedRun | LoggedRun
    unit: str
    #: By phase, each method's median. A runner's log has one method, with an empty name.
    medians: dict[str | None, dict[str, float]] = field(default_factory=dict)
    sides: dict[str | None, Side] = field(default_factory=dict)

    @property
    def phase(self) -> str | None:
        """The phase that its row shows: decode, unless another was asked for."""
        return next(iter(self.medians))

    @property
    def methods(self) -> list[str]:
        return sorted(self.medians[self.phase])

    @property
    def median(self) -> float:
        """The time of one call of each of its methods."""
        return sum(self.medians[self.phase].values())

    @property
    def prefill(self) -> float | None:
        return sum(self.medians[PREFILL].values()) if PREFILL in self.medians else None

    @property
    def is_estimate(self) -> bool:
        return bool(self.run.row.is_estimated)


def read_times(
    connection: sa.Connection,
    candidates: Sequence[Candidate],
    method: str | None,
    selection: IterationSelection,
) -> dict[Candidate, CandidateTime]:
    """Return the candidates that have a time. The others get a note that says why not."""
    profiled = {each: timed_methods(connection, each.model, each.named_run) for each in candidates}
    known = {name for each in candidates for name in (*each.methods, *profiled[each])}
    if method is not None and method not in known:
        raise names.unknown("method", method, sorted(known))
    found, errors = {}, []
    for each in candidates:
        log = None if profiled[each] else logged_run(connection, each.model, each.named_run)
        try:
            if profiled[each]:
                found[each] = _profile(connection, each, profiled[each], method, selection)
            elif log and method is None and not any(profiled.values()):
                found[each] = _log(log, selection)
            elif log:
                each.notes.append("no time: it has only a runner's log, where a profile is needed")
            elif not each.failure:
                each.notes.append("no time: it has no timed run")
        except (NoDataError, UsageError) as error:
            errors.append(error)
            each.notes.append(f"no time: {error}")
    if errors and not found and (selection.phase or not selection.is_all):
        raise errors[0]
    _keep_shared_methods(found)
    return found


def _profile(
    connection: sa.Connection,
    candidate: Candidate,
    methods: set[str],
    method: str | None,
    selection: IterationSelection,
) -> CandidateTime:
    if method not in (None, *methods):
        raise NoDataError(f"no run of it timed {method}")
    run = TimedRun(connection, candidate.name, method)
    for caveat in run.caveats:
        warn(caveat)
    if run.is_stopped:
        raise NoDataError("the clock of its run never advanced")
    conditions.warn_of_single_iterations(connection, run.row, method)
    timed = CandidateTime(run, run.recording.unit.name)
    for part in run.recording.by_phase(selection.phase):
        side = Side(run, part, IterationSelection(selection.warmup, selection.spans))
        chosen = [name for name in side.methods if method in (None, name) and side.count(name)]
        chosen = [name for name in chosen if name not in side.unwarmed]
        if method is None:
            idle = {*part.idle_methods, *side.metadata_methods()}
            working = [name for name in chosen if name not in idle]
            chosen = working if part.phases else working or chosen
        if chosen:
            timed.sides[part.phase] = side
            timed.medians[part.phase] = {name: _median(side, name) for name in chosen}
    if not timed.medians:
        raise UsageError(f"{selection} leaves no iteration of {run.name}")
    return timed


def _median(side: Side, method: str) -> float:
    if kinds := side.populations(method):
        whose = f"{method_label(method, side.phase)} in {side.run.name}"
        warn(describe_populations(kinds, whose, side.recording.unit.name))
    whole = side.whole(method)
    return float(np.median(whole.series)) if whole else math.nan


def _log(run: LoggedRun, selection: IterationSelection) -> CandidateTime:
    if selection.phase:
        require_phase(selection.phase, list(run.phases), run.name)
    timed = CandidateTime(run, "ms")
    for phase in (DECODE, PREFILL):
        if phase in run.phases and selection.phase in (None, phase):
            times = [each.token_ms for each in selected_generations(run, phase, selection)]
            timed.medians[phase] = {"": float(np.median(times))}
    return timed


def _keep_shared_methods(found: dict[Candidate, CandidateTime]) -> None:
    """Give all the times one basis: the methods that every run timed, if there are any."""
    if not found or any(timed.phase for timed in found.values()):
        return  # Builds of an LLM may divide a step among their methods differently.
    shared = set.intersection(*(set(timed.methods) for timed in found.values()))
    for candidate, timed in found.items():
        if shared and (others := [name for name in timed.methods if name not in shared]):
            candidate.notes.append(f"its time leaves out {joined(others)}, which not all ran")
            timed.medians[None] = {name: timed.medians[None][name] for name in shared}
