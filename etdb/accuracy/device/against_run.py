"""Compare a device's run with another run, of a device or of an eager model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from etdb.accuracy.compare.results import AGREES, StepResult, uncompared_step
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device import by_module, values
from etdb.accuracy.device.by_site import compare_logged, locate, site_evidence
from etdb.accuracy.device.method import DeviceMethod, Operand, Site
from etdb.accuracy.device.pairing import shows_same_inputs
from etdb.accuracy.device.shortlist import Shortlist
from etdb.accuracy.device.state.blame import blame_lost_start
from etdb.accuracy.device.state.facts import UNSEEN, read_call_facts
from etdb.accuracy.messages import warn_of_uncompared
from etdb.errors import NoDataError
from etdb.queries.catalog.logged import LoggedIteration, has_logged_values, logged_iterations
from etdb.store.rows import Row
from etdb.store.snapshots import read_snapshots
from etdb.values.snapshots import CallValue, Snapshot

_OTHER_HISTORY = (
    "its values differ where they depend on the method's state, and the two runs are not known to "
    "have made the same calls before it"
)


class _Side(NamedTuple):
    """One iteration of a device run, or one snapshot of an eager one."""

    inputs: Sequence[CallValue]  # Its tensors; empty if they are not known.
    method: DeviceMethod | None = None
    iteration: LoggedIteration | None = None
    snapshot: Snapshot | None = None
    #: For a method with state, how many such calls came before it. None if the dump cannot say.
    history: int | None = None

    @property
    def has_state(self) -> bool:
        return self.method is not None and bool(self.method.state.names)

    @property
    def is_quantized(self) -> bool:
        return self.method is not None and self.method.is_quantized

    @property
    def has_float16_delegate(self) -> bool:
        return self.method is not None and bool(self.method.in_float16)

    @property
    def method_name(self) -> str | None:
        return self.iteration.method if self.iteration and self.iteration.method_id else None

    def has_inputs_of(self, other: _Side) -> bool:
        return 0 < len(self.inputs) == len(other.inputs) and all(
            map(values.are_same_input, self.inputs, other.inputs)
        )

    def sites(self) -> list[Site]:
        assert self.method and self.iteration
        return self.method.sites(self.iteration)

    def modules(self) -> Snapshot:
        if self.snapshot is not None:
            return by_module.of_capture(self.snapshot)
        assert self.method and self.iteration
        if self.method.graph is None:
            raise NoDataError("two builds are compared by module; load the ETRecord of each")
        return by_module.of_device(self.method, self.iteration)


def _read_sides(
    connection: sa.Connection, run: Row, method_of: Callable[[int | None], DeviceMethod]
) -> Iterator[_Side]:
    if not has_logged_values(connection, run):
        for snapshot in read_snapshots(connection, run):
            root = snapshot.root
            node = next((each for each in (root, *root.children) if each.values), root)
            tensors = [v for v in node.values if v.role == "input" and v.shape is not None]
            yield _Side(tensors, snapshot=snapshot)
        return
    facts = read_call_facts(connection, run)
    earlier, is_seen = 0, True
    for iteration in (i for i in logged_iterations(connection, run) if not facts[i.id].is_constant):
        method, history = method_of(iteration.method_id), None
        if method.state.names:
            is_seen &= facts[iteration.id].start != UNSEEN
            history, earlier = earlier if is_seen else None, earlier + 1
        if iteration.calls:
            rows = [row for row in method.known_inputs(iteration) or () if row.shape is not None]
            inputs = [values.stored(method.arrays, row) for row in rows]
            yield _Side(inputs, method, iteration, history=history)


def against_run(
    connection: sa.Connection, run: Row, reference: Row, tolerance: Tolerance
) -> Iterator[StepResult]:
    """Pair each method's iterations by their inputs, in order where several had the same."""
    method_of = cache(partial(DeviceMethod, connection))
    targets, references = (list(_read_sides(connection, r, method_of)) for r in (run, reference))
    # If each run has a single method, they pair whatever their names.
    is_single = all(len({side.method_name for side in own}) == 1 for own in (targets, references))

    @cache
    def usable_for(name: str | None) -> _References:
        return _References([s for s in references if not name or s.method_name in (name, None)])

    seen: Counter[str | None] = Counter()
    unpaired = defaultdict(list)
    in_step = 0  # How many calls with state both runs began with, on the same inputs.
    for target in targets:
        name, number = target.method_name, seen[target.method_name]
        seen[name] += 1
        found = usable_for(None if is_single else name).compare(target, number, tolerance)
        partner, result = found or (None, None)
        why = "the reference has none that is known to have had its inputs"
        if partner and result and target.has_state and partner.has_state:
            if target.history == partner.history == in_step:
                in_step += 1
            elif result.divergence and (result.divergence.state or result.divergence.fix):
                why, result = _OTHER_HISTORY, None
        if result is None:
            number = target.iteration.number if target.iteration else number
            unpaired[name, why].append(str(number))
        yield result or uncompared_step(number, None, name)
    for (name, why), numbers in unpaired.items():
        warn_of_uncompared(numbers, name, why)


class _References:
    """The iterations that one method's may be compared with. Only a few are tried for each."""

    def __init__(self, sides: Sequence[_Side]) -> None:
        self._sides = dict(enumerate(sides))
        known = {position: side for position, side in self._sides.items() if side.inputs}
        self._by_inputs = Shortlist(known, _numbered_inputs)
        self._by_values = cache(partial(_shortlist_by_values, self._sides))

    def compare(
        self, target: _Side, number: int, tolerance: Tolerance
    ) -> tuple[_Side, StepResult] | None:
        """Return the iteration that had the target's inputs, and the comparison with it."""
        likeliest = self._by_inputs(target, number) if target.inputs else ()
        if same := next(filter(target.has_inputs_of, likeliest), None):
            possible: Iterable[_Side] = [same]
        else:
            is_same_code = bool(self._sides and _sites_of_same_code(target, self._sides[0]))
            possible = self._by_values(bool(target.inputs), is_same_code)(target, number)
        tried = ((side, _compare(target, side, tolerance, bool(same))) for side in possible)
        return next(((side, result) for side, result in tried if result), None)


def _shortlist_by_values(
    sides: dict[int, _Side], has_inputs: bool, is_same_code: bool
) -> Shortlist[_Side]:
    possible = {n: side for n, side in sides.items() if not (side.inputs and has_inputs)}
    return Shortlist(possible, partial(_outputs, by_operator=is_same_code))


def _numbered_inputs(side: _Side) -> list[CallValue]:
    return [replace(value, name=str(position)) for position, value in enumerate(side.inputs)]


def _outputs(side: _Side, by_operator: bool) -> list[CallValue]:
    if by_operator and side.method and side.iteration:
        snapshot = side.method.as_logged(side.iteration, side.sites())
    else:
        snapshot = side.modules()
    return [value for node in snapshot.nodes for value in node.values if value.role == "output"]


def _compare(
    target: _Side, other: _Side, tolerance: Tolerance, has_same_inputs: bool
) -> StepResult | None:
    """Compare two iterations. Return None unless their inputs are known or shown to be equal."""
    bounds = tolerance.for_quantized(target.is_quantized, other.is_quantized)
    bounds = bounds.for_float16(target.has_float16_delegate or other.has_float16_delegate)
    if target.method and (same := _sites_of_same_code(target, other)):
        sites, result = same[0], _by_operator(target, other, *same, bounds)
        is_known = has_same_inputs or not result.divergence
        is_shown = is_known or shows_same_inputs(target.method.graph, sites, result)
        assert target.iteration
        evidence = site_evidence(target.method, target.iteration, sites, result)
        reads_state = bool(target.method.state_read_by(locate(evidence, sites, result)))
    else:
        device = target if target.method else other
        assert device.method and device.iteration
        modules = target.modules(), other.modules()
        result = by_module.compare_modules(*modules, bounds, device.method, device.iteration)
        first = next((node for node in result.nodes if node.reference), None)
        is_shown = first is not None and first.verdict == AGREES
        reads_state = target.has_state and other.has_state
    if reads_state and result.divergence:
        why = "it may also come from what earlier calls left in the method's buffers"
        result.divergence = replace(result.divergence, state=why)
    if target.method and result.diverges:
        both = {each.name for each in other.method.lost_starts} if other.method else set()
        blame_lost_start(result, [e for e in target.method.lost_starts if e.name not in both])
    return result if has_same_inputs or is_shown else None


def _sites_of_same_code(target: _Side, other: _Side) -> tuple[list[Site], list[Site]] | None:
    """Return each side's sites, or None unless both ran the same method or made the same calls."""
    if not (target.method and other.method) or target.is_quantized != other.is_quantized:
        return None
    both = target.sites(), other.sites()
    calls = [[(site.name, site.op) for site in sites] for sites in both]
    return both if target.method.id == other.method.id or calls[0] == calls[1] else None


def _by_operator(
    target: _Side, other: _Side, sites: list[Site], other_sites: list[Site], bounds: Tolerance
) -> StepResult:
    method = target.method
    assert method and target.iteration and other.method and other.iteration
    stored = values.stored_once(other.method.arrays)
    rows = {
        (site.name, operand.role, operand.position): operand.row
        for site in other_sites
        for operand in site.operands
    }

    def value_of(site: Site, operand: Operand) -> CallValue | None:
        row = rows.get((site.name, operand.role, operand.position))
        return None if row is None else stored(row)

    reference = method.snapshot(other.iteration, sites, value_of)
    return compare_logged(method, target.iteration, sites, reference, bounds)
