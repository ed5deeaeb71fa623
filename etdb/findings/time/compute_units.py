"""The finding about layers that a backend runs somewhere other than on its accelerator."""

from collections.abc import Iterator, Mapping, Sequence

from etdb.findings.delegation.fallbacks import NOTABLE_PCT
from etdb.findings.finding import Finding, Stake, details, layer, phase_options, timed_label
from etdb.findings.time import median_of, slowest_methods, time_of
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.queries.choice import choose_run
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.store.sharing import shared
from etdb.text.numbers import counted
from etdb.text.words import first_few, joined, sentence
from etdb.timing.events import Event
from etdb.timing.groups import EventGroup, module_of
from etdb.timing.measure import Measurements
from etdb.timing.recording import Recording
from etdb.timing.selection import ALL_ITERATIONS

_MAX_REASONS, _MAX_NAMED = 3, 4


def left_accelerator(overview: Overview) -> Iterator[Finding]:
    """Report each slow method's layers that left the accelerator, by reason, costliest first."""
    methods = slowest_methods(overview)
    if not methods:
        return
    _, run = choose_run(overview.connection, overview.name, None)
    e = s.event.c
    query = s.event.select().where(e.run_id == run.id, e.placement_note.is_not(None), e.is_part)
    placed = {row.id: row for row in overview.connection.execute(query)}
    for whole in methods if placed else ():
        parts = shared(Recording, overview.connection, run).by_phase()
        [recording] = (part for part in parts if part.phase == whole.get("phase"))
        measurements = shared(Measurements, recording, ALL_ITERATIONS)
        own = (event for event in measurements.parts[whole["method"]] if event.id in placed)
        groups = grouped((placed[event.id].placement_note, event) for event in own).values()
        found = [_finding(overview, measurements, whole, events, placed) for events in groups]
        yield from sorted(found, key=lambda finding: -(finding.amount or 0))[:_MAX_REASONS]


def _finding(
    overview: Overview,
    measurements: Measurements,
    whole: Cells,
    events: list[Event],
    placed: Mapping[int, Row],
) -> Finding:
    """Word the events that have one reason. `placed` has their rows of `event`, by id."""
    why = placed[events[0].id].placement_note
    first, group = events[0], EventGroup(whole["method"], why, None, events)
    [figures] = measurements.figures([group], "backend")
    row: Cells = whole | figures | {"_has_estimates": group.has_estimates}
    time, total = (median_of(each)["amount"] for each in (row, whole))
    row["typical_share_pct"] = 100 * time / total if total else None
    by_cost = sorted(events, key=lambda event: -measurements.samples_of([event]).sum())
    layers = "; ".join(first_few(list(_layers(overview, by_cost)), _MAX_NAMED))
    units = joined(sorted({str(event.compute_unit) for event in events}))
    words = (
        f"{first.backend_title} runs {counted(len(events), 'operation')} of {timed_label(whole)} "
        f"on the {units}: {layers}. That is {time_of(overview, row)}. "
        f"{sentence(why)}"
    )
    costliest = by_cost[0].operators
    finding = Finding(
        "off_accelerator",
        words,
        whole["method"],
        module_of(by_cost[0], folding=overview.folding) if costliest else None,
        costliest[0].source if costliest else None,
        **median_of(row),
        details=details("latency", overview.name, "--by", "operator", *phase_options(whole)),
        phase=whole.get("phase"),
        share_pct=row["typical_share_pct"],
    )
    if (finding.share_pct or 0) < NOTABLE_PCT:
        return finding._replace(stake=Stake.FACT)
    modules = (module_of(event, folding=overview.folding) for event in events if event.operators)
    return finding._replace(
        fix=placed[by_cost[0].id].placement_fix,
        explains=tuple(dict.fromkeys(modules)),
    )


def _layers(overview: Overview, events: Sequence[Event]) -> Iterator[str]:
    """Name each kind of operation, with its layers if there is a graph."""
    for op, own in grouped((event.stated_op or event.name, event) for event in events).items():
        paths = (module_of(event, folding=overview.folding) for event in own if event.operators)
        layers = [layer(path) for path in dict.fromkeys(paths)]
        yield f"{op} in {joined(first_few(layers, _MAX_NAMED))}" if layers else op
