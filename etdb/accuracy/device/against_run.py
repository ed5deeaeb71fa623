"""Comparing a device's run with another run, of a device or of an eager model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import sqlalchemy as sa

from etdb.accuracy.compare.results import AGREES, Result
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device import by_module, values
from etdb.accuracy.device.bounds import bounds_for
from etdb.accuracy.device.evidence import shows_same_inputs
from etdb.accuracy.device.method import DeviceMethod, Site, Slot
from etdb.accuracy.device.pairing import paired
from etdb.accuracy.messages import warn_of_uncompared
from etdb.errors import UsageError
from etdb.queries.catalog.logged import LoggedIteration, has_logged_values, logged_iterations
from etdb.store.rows import Row
from etdb.store.snapshots import read_snapshots
from etdb.values.snapshots import Snapshot, Value


class _Side(NamedTuple):
    """One iteration of a device run, or one snapshot of an eager one."""

    inputs: Sequence[Value]  # Its tensors; empty if they are not known.
    method: DeviceMethod | None = None
    iteration: LoggedIteration | None = None
    snapshot: Snapshot | None = None

    @property
    def is_quantized(self) -> bool:
        return self.method is not None and self.method.is_quantized

    @property
    def method_name(self) -> str | None:
        return self.iteration.method if self.iteration and self.iteration.method_id else None

    def has_inputs_of(self, other: _Side) -> bool:
        return 0 < len(self.inputs) == len(other.inputs) and all(
            map(values.are_alike, self.inputs, other.inputs)
        )

    def sites(self) -> list[Site]:
        assert self.method and self.iteration
        return self.method.sites(self.iteration)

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
            yield _Side(tensors, snapshot=snapshot)
        return
    method_of = cache(partial(DeviceMethod, connection))
    for iteration in (each for each in logged_iterations(connection, run) if each.calls):
        method = method_of(iteration.method_id)
        rows = [row for row in method.known_inputs(iteration) or () if row.shape is not None]
        inputs = [values.stored(connection, row)("", "input") for row in rows]
        yield _Side(inputs, method, iteration)


def against_a_run(
    connection: sa.Connection, run: Row, reference: Row, tolerance: Tolerance
) -> Iterator[Result]:
    """Iterations of one method are paired by their inputs: in order, where several had the same."""
    targets, references = (list(_sides(connection, each)) for each in (run, reference))
    # Two lone methods pair whatever they are called.
    is_lone = all(len({side.method_name for side in own}) == 1 for own in (targets, references))
    seen: Counter[str | None] = Counter()
    alone = defaultdict(list)
    for ours in targets:
        name, number = ours.method_name, seen[ours.method_name]
        seen[name] += 1
        fitting = [s for s in references if is_lone or not name or s.method_name in (name, None)]
        nearest = [s for _, s in sorted(enumerate(fitting), key=lambda pair: abs(pair[0] - number))]
        if result := _against_nearest(ours, nearest, tolerance):
            yield result
        else:
            alone[name].append(str(ours.iteration.number if ours.iteration else number))
    for name, numbers in alone.items():
        why = "the reference has none that is known to have had its inputs"
        warn_of_uncompared(numbers, name, why)


def _against_nearest(ours: _Side, nearest: Sequence[_Side], tolerance: Tolerance) -> Result | None:
    if same := next(filter(ours.has_inputs_of, nearest), None):
        return _compared(ours, same, tolerance, has_same_inputs=True)
    possible = (side for side in nearest if not (side.inputs and ours.inputs))
    tried = (_compared(ours, side, tolerance, has_same_inputs=False) for side in possible)
    return next(filter(None, tried), None)


def _compared(
    ours: _Side, theirs: _Side, tolerance: Tolerance, has_same_inputs: bool
) -> Result | None:
    """None unless the inputs are known to be the same, or the comparison shows that they were."""
    bounds = bounds_for(tolerance, ours.is_quantized, theirs.is_quantized)
    if ours.method and _is_same_code(ours, theirs):
        sites, result = _by_operator(ours, theirs, bounds)
        is_shown = not result.cause or shows_same_inputs(ours.method.graph, sites, result)
    else:
        result = by_module.compare_modules(ours.modules(), theirs.modules(), bounds)
        first = next((node for node in result.nodes if node.reference), None)
        is_shown = first is not None and first.verdict == AGREES
    return result if has_same_inputs or is_shown else None


def _is_same_code(ours: _Side, theirs: _Side) -> bool:
    if not (ours.method and theirs.method) or ours.is_quantized != theirs.is_quantized:
        return False
    calls = [[(site.name, site.op) for site in side.sites()] for side in (ours, theirs)]
    return ours.method.id == theirs.method.id or calls[0] == calls[1]


def _by_operator(ours: _Side, theirs: _Side, bounds: Tolerance) -> tuple[list[Site], Result]:
    method, sites = ours.method, ours.sites()
    assert method and ours.iteration and theirs.iteration
    rows = {
        (site.name, slot.role, slot.position): slot.row
        for site in theirs.sites()
        for slot in site.slots
    }

    def maker_of(site: Site, slot: Slot) -> values.Maker | None:
        row = rows.get((site.name, slot.role, slot.position))
        return None if row is None else values.stored(method.connection, row)

    reference = method.snapshot(theirs.iteration, sites, maker_of)
    return sites, paired(method.as_logged(ours.iteration, sites), reference, bounds)
