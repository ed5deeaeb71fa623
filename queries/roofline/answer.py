"""Tabulate each layer's work, the rates that it reached, and what limits it."""

from collections.abc import Mapping, Sequence

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.output.cells import Cells
from etdb.queries.choice import timed_methods
from etdb.queries.folding import asked_folding, require_foldable
from etdb.queries.latency.answer import timed_rows
from etdb.queries.roofline import ANY_PRECISION, ROOFLINE_BY
from etdb.queries.roofline.headline import describe, explain
from etdb.queries.roofline.layers import (
    LayerWork,
    OperatorWork,
    TimedWork,
    median_in,
    read_work,
    untimed_layers,
)
from etdb.queries.roofline.roofs import ARITHMETIC, GIGA_PER_S, MEMORY, Peaks, Roofs
from etdb.results import keeps_warnings
from etdb.store import names
from etdb.store.folding import Folding
from etdb.store.labels import TOP_LEVEL, common_module, module_label
from etdb.store.rows import Row
from etdb.store.sharing import shared, sharing
from etdb.text.arguments import option
from etdb.timing.selection import IterationSelection
from etdb.values.frames import frame
from etdb.values.precisions import combined

_WORK = {"precision": str, "flops": int, "other_flops": int, "bytes": int, "flops_per_byte": float}
#: For each unit of time: the columns of the median and of the two rates, and the rates' scale.
_TIMES = {
    "ms": (("p50_ms", "gflops_per_s", "gb_per_s"), GIGA_PER_S),
    "cycles": (("p50_cycles", "flops_per_cycle", "bytes_per_cycle"), 1),
}
_VERDICT = {"typical_share_pct": float, "bound": str, "roof_pct": float, "basis": str}
_CAVEATS = {"unknown_operators": int, "has_estimates": bool, "note": str}


@keeps_warnings
@sharing()
def roofline(
    connection: sa.Connection,
    name: str | None,
    by: str,
    method: str | None,
    phase: str | None,
    fold: bool,
    peak_gflops: float | Mapping[str, float] | None,
    peak_gb_per_s: float | None,
) -> pd.DataFrame:
    require_choice("by", by, ROOFLINE_BY)
    if fold:
        require_foldable(by, ["module"])
    peaks = Peaks.parse(peak_gflops, peak_gb_per_s)
    model, run = names.find(connection, name)
    work = shared(read_work, connection, model.id)
    asked = _of_method(connection, model, work, method)
    _check_precisions(peaks, work)
    folding = asked_folding(connection, model.id) if fold else None
    layers: list[LayerWork] = []
    wholes: list[LayerWork] = []
    kernels: list[LayerWork] = []
    timed = timed_methods(connection, model, run) & {each.method for each in asked}
    if timed or phase:
        times = timed_rows(
            connection, name, by, method, IterationSelection(phase=phase), None, fold
        )
        # The roofs come from the whole run: a prefill shows what a decode step falls short of.
        for part in times.recording.by_phase():
            own = shared(TimedWork, part)
            kernels += own.kernels
            medians = {
                (row.method, row.name): median_in(figures.get("p50_ms"), figures.get("p50_cycles"))
                for row, figures in times.rows
                if row.phase == part.phase
            }
            shown = {method for method, _ in medians}
            layers += [each for each in own.layers(by, folding, medians) if each.method in shown]
            wholes += [each for each in own.wholes if each.method in shown]
    else:
        note("there are no rates without a run; load an ETDump, or record one with `etdb run`")
    if phase is None:
        shown = {whole.method for whole in wholes}
        untimed = [each for each in asked if each.method not in shown]
        layers += untimed_layers(untimed, by, folding)
        wholes += untimed_layers(untimed, "method", None)
    roofs = Roofs(kernels, peaks)
    order = {phase: n for n, phase in enumerate(dict.fromkeys(each.phase for each in wholes))}
    for rows in (layers, wholes):
        rows.sort(key=lambda layer: (order[layer.phase], *_cost(layer)))
    table = _table(layers, by, roofs, folding)
    headline, *lines = describe(wholes, kernels, layers, roofs)
    table.attrs |= {"headline": headline, "lines": lines, "roofs": _reached_roofs(roofs)}
    explain(layers, roofs)
    return table


def _of_method(
    connection: sa.Connection, model: Row, work: list[OperatorWork], method: str | None
) -> list[OperatorWork]:
    names.methods_of(connection, model.id, method)  # It refuses an unknown one.
    if asked := [each for each in work if method in (None, each.method)]:
        return asked
    whose = f"model {model.name!r}" if method is None else f"method {method!r}"
    raise NoDataError(f"{whose} has no graph with operators; load its ETRecord or its .pt2")


def _check_precisions(peaks: Peaks, work: Sequence[OperatorWork]) -> None:
    used = sorted({each.precision for each in work if each.flops and each.precision})
    for precision in peaks.flops:
        if precision not in (ANY_PRECISION, *used):
            listed = f"its products are in {names.listed(used)}" if used else "it has no products"
            warn(f"{option('peak_gflops')} names {precision!r}, which the model lacks: {listed}")


def _reached_roofs(roofs: Roofs) -> list[Cells]:
    """List the run's best rates, in the units of the table's columns."""
    found = [(ARITHMETIC, key, rate) for key, rate in roofs.flops.items()]
    found += [(MEMORY, (*key, None), rate) for key, rate in roofs.bytes.items()]
    return [
        {
            "bound": bound,
            "rate": rate / _TIMES[unit][1],
            "unit": unit,
            "compute_unit": compute_unit,
            "precision": precision,
        }
        for bound, (unit, compute_unit, precision), rate in found
    ]


def _cost(layer: LayerWork) -> tuple[float, ...]:
    return -(layer.time or 0), -(layer.flops or 0), -(layer.bytes or 0)


def _table(
    layers: Sequence[LayerWork], by: str, roofs: Roofs, folding: Folding | None
) -> pd.DataFrame:
    columns: dict[str, type] = {by: str, "method": str, **_WORK}
    for unit in sorted({"ms", *(layer.unit for layer in layers)}, reverse=True):
        columns |= dict.fromkeys(_TIMES[unit][0], float)
    columns |= _VERDICT | _CAVEATS
    columns |= {"module": str} if by == "operator" else {}
    columns |= {"instances": int} if folding is not None else {}
    columns |= {"phase": str} if any(layer.phase for layer in layers) else {}
    rows = (_cells(layer, roofs, folding) | {by: layer.name} for layer in layers)
    return frame(([row.get(name) for name in columns] for row in rows), columns)


def _cells(layer: LayerWork, roofs: Roofs, folding: Folding | None) -> Cells:
    operators, limit = layer.operators, roofs.limit(layer)
    flops, moved = layer.flops, layer.bytes
    unknown = len(layer.unknown)
    computing = [each for each in operators if each.flops or each.other_flops]
    timed_columns, scale = _TIMES[layer.unit]
    rates = (rate and rate / scale for rate in map(layer.rate, ("flops", "bytes")))
    reached = limit and limit.reached_by(layer)
    modules = {each.module for each in operators}
    return dict(zip(timed_columns, (layer.time, *rates), strict=True)) | {
        "method": layer.method,
        "precision": combined(each.precision for each in computing or operators),
        "flops": flops,
        "other_flops": layer.other_flops,
        "bytes": moved,
        "flops_per_byte": flops / moved if flops and moved and not unknown else None,
        "typical_share_pct": layer.share_pct,
        "bound": limit and limit.bound,
        "roof_pct": reached and 100 * reached,
        "basis": layer.basis,
        "unknown_operators": unknown,
        "has_estimates": layer.has_estimates,
        "note": layer.why_no_rate,
        "module": module_label(common_module(m * (m != TOP_LEVEL) for m in modules)),
        "instances": (folding and len({m for m in modules if folding.fold(m) == layer.name})) or 1,
        "phase": layer.phase,
    }
