"""The finding about layers that a backend runs somewhere other than on its accelerator."""

from collections.abc import Iterator, Sequence

from etdb.findings.finding import Finding, Stake, details, layer, phase_options, timed_label
from etdb.findings.placement import NOTABLE_PCT
from etdb.findings.time import median_of, slowest_methods, time_of
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.queries.choice import choose_run
from etdb.store import schema as s
from etdb.store.rows import grouped
from etdb.text.numbers import counted
from etdb.text.words import joined, sentence
from etdb.timing.groups import EventGroup, module_of
from etdb.timing.measure import Measurements
from etdb.timing.recording import Event, Recording

_MAX_REASONS, _MAX_NAMED = 3, 4
#: What to change, by words in Core ML's `event.placement_note`. The first that is there applies.
_FIXES = {
    "compute_units=": (
        "Pass `compute_unit=coremltools.ComputeUnit.ALL` or `CPU_AND_NE` to "
        "`CoreMLBackend.generate_compile_specs`."
    ),
    "in float32": (
        "Pass `compute_precision=coremltools.precision.FLOAT16` to "
        "`CoreMLBackend.generate_compile_specs`."
    ),
    "chose otherwise": (
        "Try `compute_unit=coremltools.ComputeUnit.CPU_AND_NE` in "
        "`CoreMLBackend.generate_compile_specs`, which rules out the GPU, and compare the runs "
        "with `etdb diff`."
    ),
    "none of the delegate": (
        "Profile on a device that has a Neural Engine. If this one has, export with static "
        "shapes: leave out `dynamic_shapes`."
    ),
    "does not support": (
        "Give `{op}` float16 tensors with static shapes and at most five dimensions, or replace it."
    ),
}
_UNKNOWN_FIX = "Open the model in Xcode's performance report, to see which units support `{op}`."


def left_accelerator(overview: Overview) -> Iterator[Finding]:
    """Report each slow method's layers that left the accelerator, by reason, costliest first."""
    methods = slowest_methods(overview)
    if not methods:
        return
    _, run = choose_run(overview.connection, overview.name, None)
    e = s.event.c
    query = s.event.select().where(e.run_id == run.id, e.placement_note.is_not(None), e.is_part)
    reasons = {row.id: row.placement_note for row in overview.connection.execute(query)}
    for whole in methods if reasons else ():
        parts = Recording(overview.connection, run).by_phase()
        [recording] = (part for part in parts if part.phase == whole.get("phase"))
        measurements = Measurements(recording)
        own = (event for event in measurements.parts[whole["method"]] if event.id in reasons)
        groups = grouped((reasons[event.id], event) for event in own).items()
        found = [_finding(overview, measurements, whole, events, why) for why, events in groups]
        yield from sorted(found, key=lambda finding: -(finding.amount or 0))[:_MAX_REASONS]


def _finding(
    overview: Overview, measurements: Measurements, whole: Cells, events: list[Event], why: str
) -> Finding:
    first, group = events[0], EventGroup(whole["method"], why, None, events)
    [figures] = measurements.figures([group], "backend")
    row: Cells = whole | figures | {"_has_estimates": group.has_estimates}
    time, total = (median_of(each)["amount"] for each in (row, whole))
    row["typical_share_pct"] = 100 * time / total if total else None
    by_cost = sorted(events, key=lambda event: -measurements.samples_of([event]).sum())
    layers = "; ".join(_first_few(list(_layers(overview, by_cost))))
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
    fix = next((fix for words, fix in _FIXES.items() if words in why), _UNKNOWN_FIX)
    modules = (module_of(event, folding=overview.folding) for event in events if event.operators)
    return finding._replace(
        fix=fix.replace("{op}", by_cost[0].stated_op or by_cost[0].name),
        explains=tuple(dict.fromkeys(modules)),
    )


def _layers(overview: Overview, events: Sequence[Event]) -> Iterator[str]:
    """Name each kind of operation, with its layers if there is a graph."""
    for op, own in grouped((event.stated_op or event.name, event) for event in events).items():
        paths = (module_of(event, folding=overview.folding) for event in own if event.operators)
        layers = [layer(path) for path in dict.fromkeys(paths)]
        yield f"{op} in {joined(_first_few(layers))}" if layers else op


def _first_few(names: Sequence[str]) -> list[str]:
    more = len(names) - _MAX_NAMED
    return [*names[:_MAX_NAMED], *[f"{more:,} more"] * (more > 0)]
