"""Comparing one iteration with the exported graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from etdb.accuracy.compare.metrics import measure
from etdb.accuracy.compare.results import Result
from etdb.accuracy.compare.summaries import ratio
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device import values
from etdb.accuracy.device.evidence import shows_same_inputs
from etdb.accuracy.device.method import DeviceMethod, Site, Slot
from etdb.accuracy.device.pairing import paired
from etdb.accuracy.device.weights import explain
from etdb.extras import require
from etdb.notes import warn
from etdb.queries.catalog.logged import LoggedIteration
from etdb.store.rows import Row
from etdb.values.snapshots import Value

if TYPE_CHECKING:
    from etdb.accuracy.device.replay import Replayed


class AgainstGraph:
    """Takes one method's iterations in order, since one may leave state for the next."""

    def __init__(self, method: DeviceMethod, tolerance: Tolerance) -> None:
        require("torch", "torch")
        from etdb.accuracy.device.replay import Replayer

        assert method.graph is not None and method.stage_id is not None
        self._method = method
        self._tolerance = tolerance
        self._replayer = Replayer(method.connection, method.graph, method.stage_id)

    def result(self, iteration: LoggedIteration) -> Result | None:
        """None if its inputs are not known."""
        method, logged = self._method, iteration.outputs_by_key()
        sites = method.sites(iteration)
        known = method.known_inputs(iteration)
        for inputs in [known] if known else self._candidates():
            replayed = self._replayer.replay(inputs, logged, is_forced=False)
            reference = method.snapshot(iteration, sites, _makers(replayed))
            result = paired(method.as_logged(iteration, sites), reference, self._tolerance)
            if known or shows_same_inputs(method.graph, sites, result):
                _set_own_errors(
                    result, sites, self._replayer.replay(inputs, logged, is_forced=True)
                )
                for obstacle in replayed.obstacles:
                    warn(f"some values are not compared: {obstacle}")
                self._replayer.state = replayed.state
                return explain(method, sites, result)
        self._replayer.forget_state()
        return None

    def _candidates(self) -> Iterator[Sequence[Row]]:
        seen = set()
        for case in self._method.cases.values():
            content = tuple((row.sha256, row.literal) for row in case.get("input", ()))
            if content and content not in seen:
                seen.add(content)
                yield case["input"]


def _makers(replayed: Replayed) -> Callable[[Site, Slot], values.Maker | None]:
    return lambda _, slot: replayed.maker(slot.key)


def _set_own_errors(result: Result, sites: Sequence[Site], forced: Replayed) -> None:
    """What remains of a node's error when it is given the very inputs that the device gave it."""
    for site, node in zip(sites, result.nodes, strict=True):
        errors = []
        for slot, value in zip(site.outputs, node.outputs, strict=False):
            make = forced.maker(slot.key)
            errors.append(_error(value.target, make("", "output")) if make else None)
        node.own_error = max((e for e in errors if e is not None and e == e), default=None)


def _error(ours: Value, theirs: Value) -> float | None:
    """The relative L2 error; infinite if their infinities or NaNs differ."""
    if not (ours.read and theirs.read) or ours.shape != theirs.shape or ours.is_unread:
        return None
    numbers = ours.read()
    if not numbers.size:
        return None
    distance = measure(numbers, theirs.read())
    return ratio(distance.error_rms, distance.reference_rms) if distance else math.inf
