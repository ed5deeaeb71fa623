"""Compare runs by the time a token that their runners logged. Each generation is one sample."""

from collections.abc import Collection, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from etdb.errors import NoDataError, UsageError
from etdb.notes import note
from etdb.queries.choice import among
from etdb.queries.diff.builds import Pair
from etdb.queries.diff.options import DiffOptions
from etdb.queries.diff.time import workload
from etdb.queries.diff.time.doubts import Doubt, JudgedPart, MethodShift, one_sided
from etdb.queries.diff.time.medians import MIN_ITERATIONS, Timings, shift
from etdb.queries.diff.time.origin import RunOrigin, doubts_of_origin, origin_warnings, read_origin
from etdb.queries.diff.time.profiles import Times
from etdb.queries.diff.time.rows import RowShift
from etdb.queries.diff.time.workload import Match, Prompt
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.timing import conditions
from etdb.timing.phases import DECODE, PREFILL, phase_order, require_phase
from etdb.timing.selection import IterationSelection

#: The one row of each phase, whatever the grouping.
A_TOKEN = "(a token)"
#: A runner's clock counts whole milliseconds.
_CLOCK_STEP_MS = 1.0


class LoggedPhase(NamedTuple):
    """One phase of one generation, by the runner's clock."""

    tokens: int
    #: The cache position of its first token; the least possible, if that is not known.
    position: int
    is_position_known: bool
    time_ms: float
    #: Whether it is the first call after loading, which also pays for what is done only once.
    is_first: bool

    @property
    def token_ms(self) -> float:
        return self.time_ms / self.tokens

    @property
    def middle(self) -> int:
        return self.position + self.tokens // 2

    @property
    def ends(self) -> tuple[int, int]:
        return self.position, self.position + self.tokens - 1


def read_logged_phases(
    connection: sa.Connection, model_ids: Collection[int]
) -> dict[int, dict[str, list[LoggedPhase]]]:
    """Return the generations that runners logged, less warm-up passes, by run id and phase."""
    g = s.generation.c
    query = sa.select(s.generation).join(s.run).where(among(s.run.c.model_id, model_ids))
    runs: dict[int, dict[str, list[LoggedPhase]]] = {}
    for row in connection.execute(query.where(~g.is_warmup).order_by(g.run_id, g.position)):
        start, prompt = row.token_position or 0, row.prompt_tokens or 0
        is_known = row.token_position is not None
        phases = {
            DECODE: LoggedPhase(
                row.generated_tokens, start + prompt, is_known, row.decode_ms, False
            ),
            PREFILL: LoggedPhase(prompt, start, is_known, row.prefill_ms, row.load_ms is not None),
        }
        for phase, logged in phases.items():
            if logged.tokens and logged.time_ms is not None:
                runs.setdefault(row.run_id, {}).setdefault(phase, []).append(logged)
    return runs


class LoggedRun(NamedTuple):
    name: str
    row: Row
    origin: RunOrigin
    phases: dict[str, list[LoggedPhase]]


def logged_run(connection: sa.Connection, model: Row, run: Row | None) -> LoggedRun | None:
    """Return the run if it has a runner's log or, given none, the model's latest that has."""
    logged = read_logged_phases(connection, [model.id])
    runs = [run] if run else names.runs_of(connection, model.id)
    if not (runs := [row for row in runs if row.id in logged]):
        return None
    name, latest = f"{model.name}@{runs[-1].name}", runs[-1]
    if len(runs) > 1:
        note(f"using {name}, the latest of {len(runs):,} runs with a runner's log")
    return LoggedRun(name, latest, read_origin(connection, name, latest), logged[latest.id])


def compare_logs(
    connection: sa.Connection,
    base: LoggedRun,
    new: LoggedRun,
    doubts: Sequence[Doubt],
    options: DiffOptions,
) -> Times:
    """Compare the runs. `doubts` are those about the builds."""
    if options.method is not None:
        raise UsageError(
            f"a runner's log names no method, so {option('method')} selects nothing; "
            f"choose with {option('phase')}"
        )
    if options.phase is not None:
        for run in (base, new):
            require_phase(options.phase, list(run.phases), run.name)
    if options.fail_above is not None and not base.phases.keys() & new.phases.keys():
        raise NoDataError(f"there is nothing to judge: no phase of {base.name} is in {new.name}")
    note(
        "comparing the time a token in the runners' logs, which includes tokenizing and sampling; "
        "for time by layer, load an ETDump of each"
    )
    times = Times((base.name, new.name), "ms")
    times.run_warnings += origin_warnings(base.origin, new.origin)
    doubts = [*doubts, *doubts_of_origin(base.origin, new.origin)]
    for run in (base, new):
        if conditions.run_is_slowed(connection, run.row):
            warning = conditions.logging_warning(run.name)
            doubts.append(Doubt(f"{run.name} was slowed by logging values", (), warning))
    selection = options.selection(has_cold_start=False)
    phases = [options.phase] if options.phase else {*base.phases, *new.phases}
    for phase in sorted(phases, key=phase_order):
        sides = [selected_generations(run, phase, selection) for run in (base, new)]
        match = _same_work(times.names, phase, *sides) if all(sides) else Match()
        if match.kept:
            sides = [[side[i] for i in kept] for side, kept in zip(sides, match.kept, strict=True)]
        times.run_warnings += filter(None, [match.warning])
        total = _judge(times.names, phase, sides, [*doubts, *filter(None, [match.doubt])])
        times.judged.append(total)
        times.rows.append((total, {A_TOKEN: RowShift(total.shift)}))
    return times


def selected_generations(
    run: LoggedRun, phase: str, selection: IterationSelection
) -> list[LoggedPhase]:
    """Select generations as iterations are. A warmup always leaves the last."""
    logged = run.phases.get(phase, [])
    kept = [logged[index] for index in np.flatnonzero(selection.mask(len(logged)))]
    if logged and not kept and selection.spans:
        raise UsageError(
            f"{selection} leaves none of the {counted(len(logged), 'generation')} of {run.name}"
        )
    return kept or logged[-1:]


def _same_work(
    runs: workload.Names, phase: str, base: Sequence[LoggedPhase], new: Sequence[LoggedPhase]
) -> Match:
    if phase == PREFILL:
        prompts = (
            [
                Prompt(each.tokens, each.position if each.is_position_known else None)
                for each in side
            ]
            for side in (base, new)
        )
        return workload.match_prompts(runs, *prompts)
    # Replies differ in length from run to run, and a log has no time for each step.
    if workload.are_near(*(median(each.middle for each in side) for side in (base, new))):
        return Match()
    before, after = ([end for each in side for end in each.ends] for side in (base, new))
    are_known = all(each.is_position_known for each in (*base, *new))
    return Match(doubt=workload.positions_doubt(runs, before, after, are_known))


def _judge(
    runs: workload.Names, phase: str, sides: Sequence[Sequence[LoggedPhase]], doubts: list[Doubt]
) -> MethodShift:
    counts = [len(side) for side in sides if side]
    bases = (f"the median of {n:,} generations" if n > 1 else "one generation" for n in counts)
    subject = JudgedPart(Pair(None, None), phase, tuple(bases), min(counts) > 1, "generation")
    found = shift(*map(_timings, sides))
    if not all(sides):
        return one_sided(subject, found, runs[0] if sides[0] else runs[1])
    return MethodShift(subject, found, doubts).settled(min(counts) < MIN_ITERATIONS)


def _timings(side: Sequence[LoggedPhase]) -> Timings | None:
    """Return the times a token. A step of the clock, or a stall, is shared among the tokens."""
    if not side:
        return None
    share = 1 / min(each.tokens for each in side)
    series = np.array([each.token_ms for each in side])
    return Timings(series, side[0].is_first, _CLOCK_STEP_MS * share, share)
