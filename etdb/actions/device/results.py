"""Choosing how a run with logged values is compared, and doing it for each iteration."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib.util import find_spec
from typing import NamedTuple

import sqlalchemy as sa

from etdb.actions.device import by_module, values
from etdb.actions.device.against_graph import AgainstGraph, against_outputs, paired
from etdb.actions.device.evidence import shows_same_inputs
from etdb.actions.device.method import DeviceMethod
from etdb.compare.results import AGREES, Result
from etdb.compare.tolerance import Tolerance
from etdb.errors import UsageError
from etdb.notes import note, warn
from etdb.queries.logged import LoggedIteration, has_logged_values, logged_iterations
from etdb.snapshots import Snapshot
from etdb.store.names import listed
from etdb.store.rows import Row
from etdb.store.snapshots import read_snapshots

#: Two correct implementations of one quantized graph round some elements to neighbouring steps.
SAME_QUANTIZED_RTOL = 0.05
#: Quantization itself moves a value further than that.
QUANTIZED_AGAINST_FLOAT_RTOL = 0.15


def against_the_graph(
    connection: sa.Connection, run: Row, tolerance: Tolerance
) -> Iterator[Result]:
    method_of = cache(partial(DeviceMethod, connection))
    has_torch = find_spec("torch") is not None
    comparer = cache(lambda m: AgainstGraph(m, _for(tolerance, m.is_quantized, m.is_quantized)))
    unknown = []
    for iteration in (each for each in logged_iterations(connection, run) if each.calls):
        method = method_of(iteration.method_id)
        result = comparer(method).result(iteration) if has_torch and method.graph else None
        if result is None:
            if not has_torch or not method.graph:
                lack = "the model's ETRecord" if has_torch else 'torch (pip install ".[torch]")'
                note(f"without {lack}, only the outputs are checked, and NaN is looked for")
            bounds = _for(tolerance, method.is_quantized, False)
            result = against_outputs(method, iteration, bounds)
            if not any(node.reference for node in result.nodes):
                unknown.append(iteration)
        yield result
    _warn_of_unknown_inputs(unknown, has_torch)


def _for(tolerance: Tolerance, is_quantized: bool, other_is: bool) -> Tolerance:
    if tolerance.rtol is not None or not (is_quantized or other_is):
        return tolerance
    rtol = SAME_QUANTIZED_RTOL if is_quantized and other_is else QUANTIZED_AGAINST_FLOAT_RTOL
    note(f"quantized values may differ by a relative error of {rtol}; --rtol changes that")
    return Tolerance(rtol, tolerance.atol)


def _warn_of_unknown_inputs(iterations: Sequence[LoggedIteration], was_replayed: bool) -> None:
    for method in dict.fromkeys(iteration.method for iteration in iterations):
        numbers = listed([str(each.number) for each in iterations if each.method == method])
        why = "its inputs are not known"
        why += (
            ", or its very first operator is wrong"
            if was_replayed
            else ", or no outputs are expected of them"
        )
        warn(
            f"iteration {numbers} of {method} is not compared: {why}. `etdb run` records its inputs"
        )


class _Side(NamedTuple):
    """One iteration of a device run, or one snapshot of an eager one."""

    inputs: tuple[object, ...] | None
    method: DeviceMethod | None = None
    iteration: LoggedIteration | None = None
    snapshot: Snapshot | None = None

    def modules(self) -> Snapshot:
        if self.snapshot is not None:
            return by_module.of_capture(self.snapshot)
        assert self.method and self.iteration
        if self.method.graph is None:
            raise UsageError("two builds are compared by module, which takes each one's ETRecord")
        return by_module.of_device(self.method, self.iteration)


def _sides(connection: sa.Connection, run: Row) -> Iterator[_Side]:
    if not has_logged_values(connection, run):
        for snapshot in read_snapshots(connection, run):
            node = next(
                (n for n in (snapshot.root, *snapshot.root.children) if n.values), snapshot.root
            )
            tensors = [v for v in node.values if v.role == "input" and v.shape is not None]
            yield _Side(tuple(map(values.signature, tensors)) or None, snapshot=snapshot)
        return
    method_of = cache(partial(DeviceMethod, connection))
    for iteration in (each for each in logged_iterations(connection, run) if each.calls):
        method = method_of(iteration.method_id)
        rows = [row for row in method.known_inputs(iteration) or () if row.shape is not None]
        inputs = tuple(
            values.signature(values.stored(connection, row)("", "input")) for row in rows
        )
        yield _Side(inputs or None, method, iteration)


def against_a_run(
    connection: sa.Connection, run: Row, reference: Row, tolerance: Tolerance
) -> Iterator[Result]:
    """Iterations are paired by their inputs: in order, where several had the same."""
    theirs = list(_sides(connection, reference))
    alone = []
    for number, ours in enumerate(_sides(connection, run)):
        nearest = sorted(enumerate(theirs), key=lambda pair: abs(pair[0] - number))
        same = [side for _, side in nearest if ours.inputs and side.inputs == ours.inputs]
        open_ = [side for _, side in nearest if None in (side.inputs, ours.inputs)]
        tried = (_compared(ours, side, tolerance, bool(same)) for side in same[:1] or open_)
        if (result := next(filter(None, tried), None)) is None:
            alone.append(str(ours.iteration.number if ours.iteration else number))
        else:
            yield result
    if alone:
        why = "the reference has none that is known to have had its inputs"
        warn(f"iteration {listed(alone)} is not compared: {why}")


def _compared(
    ours: _Side, theirs: _Side, tolerance: Tolerance, has_same_inputs: bool
) -> Result | None:
    quantized = [bool(side.method and side.method.is_quantized) for side in (ours, theirs)]
    bounds = _for(tolerance, *quantized)
    if ours.method and ours.iteration and theirs.method and theirs.iteration:
        sites = ours.method.sites(ours.iteration)
        logged = {site.name: site for site in theirs.method.sites(theirs.iteration)}
        is_same_code = ours.method.id == theirs.method.id or (
            quantized[0] == quantized[1]
            and [(s.name, s.op) for s in sites] == [(s.name, s.op) for s in logged.values()]
        )
        if is_same_code:
            rows = {
                (n, slot.role, slot.position): slot.row for n in logged for slot in logged[n].slots
            }
            connection = ours.method.connection
            reference = ours.method.snapshot(
                theirs.iteration,
                sites,
                lambda site, slot: (
                    (row := rows.get((site.name, slot.role, slot.position)))
                    and values.stored(connection, row)
                ),
            )
            result = paired(ours.method.as_logged(ours.iteration, sites), reference, bounds)
            is_sure = (
                has_same_inputs
                or not result.cause
                or shows_same_inputs(ours.method.graph, sites, result)
            )
            return result if is_sure else None
    result = by_module.compare_modules(ours.modules(), theirs.modules(), bounds)
    first = next((node for node in result.nodes if node.reference), None)
    return result if has_same_inputs or (first and first.verdict == AGREES) else None
