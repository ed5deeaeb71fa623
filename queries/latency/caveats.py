"""Word the notes and warnings on how a run's time is split.

Those that hold for a whole run are in `etdb.timing.conditions`.
"""

from collections import defaultdict

import sqlalchemy as sa

from etdb.notes import note, warn
from etdb.queries.latency.iterations import rise_with_position
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.text.arguments import option
from etdb.text.numbers import quantity, whole_percent
from etdb.timing.measure import Series
from etdb.timing.phases import DECODE
from etdb.timing.populations import LEAST_RATIO, Numbers, Populations
from etdb.timing.recording import Recording
from etdb.timing.resolution import Rounding

_NEED_OPERATORS = ("operator", "module", "source", "precision")
MAX_REASONS = 5


def describe_populations(found: Populations, subject: str, unit: str) -> str:
    fast, slow = (
        f"{kind.numbers.size:,} take about {quantity(kind.median, unit)} "
        f"({option('iterations', kind.iterations)})"
        for kind in found
    )
    cause = "Two input sizes do that, and so can a machine that is busy at times"
    if found.slow.phase == DECODE:
        cause = "A processor that is busy or throttled at times does that"
    return (
        f"the iterations of {subject} are of two kinds, so no one median describes them: "
        f"{fast} and {slow}. {cause}"
    )


def describe_growth(
    recording: Recording, method: str, numbers: Numbers, times: Series
) -> str | None:
    """Say that decode slows with position, if that is much of the spread of these iterations."""
    calls = [recording.executions[method][number] for number in numbers.tolist()]
    if recording.phase != DECODE or not (line := rise_with_position(calls, times)):
        return None
    first, last = (end(call.token_position for call in calls) for end in (min, max))
    if not 0 < LEAST_RATIO * line.at(first) <= line.at(last):
        return None
    start, end = (quantity(line.at(position), recording.unit.name) for position in (first, last))
    return (
        f"a decode step of {method} slows from about {start} at position {first:,} to {end} at "
        f"{last:,}, so its medians hold for the middle of that range; `etdb llm` says why"
    )


def describe_unattributed(
    backend: str,
    time: float,
    share_pct: float,
    rounding: Rounding | None,
    method: str | None = None,
) -> str:
    """Say how much of a method's time is in a backend but tied to no layer.

    The backend's timer is given as the reason only as far as its rounding can account for the time.
    """
    of_what = "the time" if method is None else f"the time of {method}"
    words = (
        f"{whole_percent(share_pct)} of {of_what} is inside "
        f"{rounding.backend if rounding else backend} and cannot be tied to a layer"
    )
    if rounding is None:
        return words
    if not rounding.explains(time):
        return f"{words}: most of it is the cost of calling the delegate, outside its layers"
    words += f": its timer rounds down to {rounding.step}"
    if rounding.most_lost < time:
        words += f", which explains at most {whole_percent(100 * rounding.most_lost / time)} of it"
    return words


def describe_held_calls(method: str, share_pct: float) -> str:
    return (
        f"{whole_percent(share_pct)} of the time of {method} is inside delegate calls that lie "
        "within a module, but in none of their operators; it counts as that module's own time"
    )


def explain(recording: Recording, by: str, method: str | None) -> None:
    run = recording.run
    if run.time_unit_is_assumed:
        unit = "nanoseconds" if run.time_unit == "ns" else run.time_unit
        note(f"ticks are assumed to be {unit}; `etdb load --time-unit` sets the unit")
    if run.is_estimated:
        _explain_clock(recording)
    elif recording.unit.name == "cycles":
        note("times are in cycles; `etdb load --clock-hz` turns them into milliseconds")
    for pattern in recording.patterns:
        if pattern.note and method in (None, pattern.method_name):
            # The stored note names the flag, whoever loaded the run.
            words = f"{pattern.method_name}: {pattern.note.replace('--method', option('method'))}"
            if pattern.method_name not in recording.idle_methods:
                warn(words)
            elif not recording.phases:
                note(words)
    if by in _NEED_OPERATORS and _lacks_graph(recording):
        warn("operators, modules and source lines need a known method and its ETRecord")
    elif by in (*_NEED_OPERATORS, "op_type") or (run.is_estimated and by == "instruction"):
        _explain_delegates(recording, method)


def _explain_clock(recording: Recording) -> None:
    partition = s.vela_partition.c
    query = sa.select(sa.func.max(partition.clock_hz)).where(partition.run_id == recording.run.id)
    assumed = recording.connection.scalar(query)
    vela = f"; Vela assumed {assumed:.0f} Hz" if assumed else ""
    if rate := recording.run.clock_hz:
        note(f"cycles are turned into milliseconds at {rate:.0f} Hz{vela}")
    else:
        note(f"times are in cycles; `etdb load --clock-hz` turns them into milliseconds{vela}")


def _lacks_graph(recording: Recording) -> bool:
    methods = [pattern.method_id for pattern in recording.patterns if pattern.method_id]
    linked = sa.exists().where(s.stage.c.method_id.in_(methods), s.stage.c.is_linked)
    return not recording.connection.scalar(sa.select(linked))


def _explain_delegates(recording: Recording, method: str | None) -> None:
    calls: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for event in recording.main_events:
        if event.note and method in (None, event.method):
            calls[event.method, event.note][str(event.instruction)] = None
    for (name, why), positions in list(calls.items())[:MAX_REASONS]:
        where = f"the delegate at instruction {listed(list(positions))} of {name}"
        where = name if "None" in positions else where  # An estimate may lack its instruction.
        warn(f"time in {where} is unattributed: {why}")
    if len(calls) > MAX_REASONS:
        warn("more delegates have unattributed time; the column event.note gives each reason")
