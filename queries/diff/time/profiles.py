"""Compare the times of two profiled runs, one phase at a time if both have phases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from etdb.errors import NoDataError, UsageError
from etdb.queries.diff.blocks import Blocks
from etdb.queries.diff.builds import Build, Pair, chosen_pairs, pair_methods
from etdb.queries.diff.options import DiffOptions
from etdb.queries.diff.time import caveats, slowdown
from etdb.queries.diff.time.compute_units import describe_moves
from etdb.queries.diff.time.doubts import Doubt, MethodShift
from etdb.queries.diff.time.medians import SLOWER
from etdb.queries.diff.time.methods import judge_method, same_work
from etdb.queries.diff.time.rows import RowShift, compare_rows
from etdb.queries.diff.time.runs import Side, TimedRun
from etdb.store import names
from etdb.store.folding import Folding
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.timing.phases import HOW_TO_STATE_PHASES, PREFILL, phase_order, require_phase
from etdb.timing.recording import PhaseRecording


@dataclass
class Times:
    """The comparison of two runs."""

    names: tuple[str, str]
    unit: str
    is_estimate: bool = False
    #: Each method or phase, with its rows by name.
    rows: list[tuple[MethodShift, dict[str, RowShift]]] = field(default_factory=list)
    #: Their totals, less those of methods that only return a constant and so have no time to judge.
    judged: list[MethodShift] = field(default_factory=list)
    slowdowns: list[slowdown.Slowdown] = field(default_factory=list)
    #: The warnings about the runs, and then those about the rows. The doubts' go between.
    run_warnings: list[str] = field(default_factory=list)
    row_warnings: list[str] = field(default_factory=list)


def compare_runs(
    base: TimedRun,
    new: TimedRun,
    builds: tuple[Build, Build],
    blocks: Blocks,
    doubts: Sequence[Doubt],
    options: DiffOptions,
) -> Times:
    """Compare the runs. `doubts` are those about the builds, which hold for every method."""
    unit = base.recording.unit.name
    if unit != new.recording.unit.name:
        raise NoDataError(
            f"{base.name} is in {base.unit} and {new.name} in {new.unit}, which cannot be "
            "compared; `etdb load --clock-hz` turns cycles into time"
        )
    times = Times((base.name, new.name), unit, bool(base.row.is_estimated and new.row.is_estimated))
    times.run_warnings += caveats.run_warnings(base, new)
    doubts = [*doubts, *_doubts_of_phases(base, new, options)]
    constant = (builds[0].constant | builds[1].constant) - {*builds[0].working, *builds[1].working}
    phases = _phases(base, new, options)
    for sides, pairs in _chosen(phases, options):
        totals = {}
        for pair in pairs:
            match = same_work(*sides, pair)
            times.run_warnings += filter(None, [match.warning])
            totals[pair] = judge_method(*sides, pair, [*doubts, *filter(None, [match.doubt])])
        rows = _rows(sides, totals, options, blocks.folding if options.fold else None)
        times.rows += [(totals[pair], rows[pair]) for pair in pairs]
        idle = constant | sides[0].metadata_methods() | sides[1].metadata_methods()
        times.judged += [totals[pair] for pair in pairs if pair.name not in idle]
        times.row_warnings += caveats.attribution_warnings(*sides, builds, rows, options.by)
        if options.by == "module":
            times.slowdowns += _slowdowns(sides, totals, rows, blocks, options)
    times.judged = times.judged or [total for total, _ in times.rows]
    gained = {total.subject.label: total.shift.change for total in times.judged}
    # An LLM's decode comes first, though a prefill that is far longer may gain more.
    times.slowdowns = sorted(
        (each for each in times.slowdowns if each.label in gained),
        key=lambda each: (phase_order(each.phase), -gained[each.label]),
    )
    return times


def _phases(base: TimedRun, new: TimedRun, options: DiffOptions) -> list[tuple[Side, Side]]:
    """Return the two sides of each phase; or the whole runs, unless both have phases."""
    both = base, new
    if options.phase is not None:
        for run in both:
            require_phase(options.phase, run.recording.phases, run.name)
    elif not all(run.recording.phases for run in both):
        first, second = (Side(run, run.recording, options.selection()) for run in both)
        return [(first, second)]
    found = {part.phase for run in both for part in run.recording.by_phase(options.phase)}
    phases = []
    for phase in sorted(found, key=phase_order):
        selection = options.selection(has_cold_start=phase != PREFILL)
        first, second = (Side(run, PhaseRecording(run.recording, phase), selection) for run in both)
        phases.append((first, second))
    return phases


def _doubts_of_phases(base: TimedRun, new: TimedRun, options: DiffOptions) -> Iterator[Doubt]:
    """Yield a doubt if only one run has phases, unless the user picked iterations to compare."""
    if bool(base.recording.phases) != bool(new.recording.phases) and options.iterations is None:
        split, whole = (base, new) if base.recording.phases else (new, base)
        yield Doubt(
            f"only {split.name} is divided into phases",
            warning=f"{split.name} is divided into phases and {whole.name} is not, so each side's "
            f"figures pool all its calls. To divide {whole.name}, {HOW_TO_STATE_PHASES}; or pick "
            f"like calls with {option('iterations')}",
        )


def _chosen(
    phases: Sequence[tuple[Side, Side]], options: DiffOptions
) -> list[tuple[tuple[Side, Side], list[Pair]]]:
    """Return each phase's sides with the methods to compare. Raise an error if there are none."""
    for sides in zip(*phases, strict=True):
        _require_iterations(sides, options)
    chosen = []
    for base, new in phases:
        pairs = chosen_pairs(pair_methods(base.methods, new.methods), options.method)
        if base.phase:  # `--iterations` may name none of a phase.
            pairs = [pair for pair in pairs if base.count(pair.base) or new.count(pair.new)]
        chosen += [((base, new), pairs)] if pairs else []
    if not chosen:
        choices = sorted({name for sides in phases for side in sides for name in side.methods})
        raise names.unknown("timed method", str(options.method), choices)
    is_unpaired = all(None in pair for _, pairs in chosen for pair in pairs)
    if options.fail_above is not None and is_unpaired:
        base, new = phases[0]
        raise NoDataError(
            f"there is nothing to judge: no method of {base.run.name} is in {new.run.name}"
        )
    return chosen


def _require_iterations(phases: Sequence[Side], options: DiffOptions) -> None:
    """Raise an error if the options select nothing of one run."""
    timed = [(side, name) for side in phases for name in side.methods]
    asked = [(side, name) for side, name in timed if name == options.method] or timed
    if not any(side.count(name) for side, name in asked):
        most = max(len(side.measurements.iteration_ids[name]) for side, name in asked)
        within = f" with {option('phase', options.phase)}" if options.phase else ""
        raise UsageError(
            f"{options.selection()}{within} leaves none of the {counted(most, 'iteration')} of "
            f"{phases[0].run.name}"
        )


def _rows(
    sides: tuple[Side, Side],
    totals: dict[Pair, MethodShift],
    options: DiffOptions,
    folding: Folding | None,
) -> dict[Pair, dict[str, RowShift]]:
    if options.by == "method":
        return {pair: {pair.name: RowShift(total.shift)} for pair, total in totals.items()}
    rows = compare_rows(*sides, list(totals), options.by, options.depth, folding)
    for pair, own in rows.items():
        for name, row in own.items():
            own[name] = row._replace(shift=totals[pair].supported(row.shift))
    return rows


def _slowdowns(
    sides: tuple[Side, Side],
    totals: dict[Pair, MethodShift],
    shown: dict[Pair, dict[str, RowShift]],
    blocks: Blocks,
    options: DiffOptions,
) -> Iterator[slowdown.Slowdown]:
    """Say where each slower method lost its time, whether or not the `shown` rows are folded."""
    slower = {pair: total for pair, total in totals.items() if total.shift.verdict == SLOWER}
    if not slower:
        return
    rows = folded = shown
    if options.fold:
        rows = _rows(sides, slower, options, None)
    elif blocks.folding:
        folded = _rows(sides, slower, options, blocks.folding)
    for pair, total in slower.items():
        unattributed = sides[0].unattributed_time(str(pair.base))
        search = slowdown.Search(total, unattributed, sides[0].recording.unit.name)
        found = search.among_blocks(rows[pair], folded[pair], blocks)
        yield found._replace(sentence=found.sentence + describe_moves(*sides, pair, blocks.folding))
