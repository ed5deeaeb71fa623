"""Comparing one iteration with the exported graph, or with the expected outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from etdb.actions.device import values
from etdb.actions.device.evidence import shows_same_inputs
from etdb.actions.device.method import OUTPUTS, DeviceMethod, Site, Slot
from etdb.actions.device.weights import explain
from etdb.compare.comparison import compare
from etdb.compare.metrics import measure
from etdb.compare.pairs import Pairs
from etdb.compare.results import AGREES, Cause, NodeResult, Result, ValueResult
from etdb.compare.summaries import ratio
from etdb.compare.tolerance import Tolerance
from etdb.notes import note, warn
from etdb.queries.logged import LoggedIteration
from etdb.snapshots import Snapshot
from etdb.store.rows import Row

if TYPE_CHECKING:
    from etdb.actions.device.replay import Replayed


def paired(target: Snapshot, reference: Snapshot, tolerance: Tolerance) -> Result:
    """Compare snapshots of the same sites. Values that the reference lacks are left out."""
    pairs = Pairs()
    for ours, theirs in zip(target.nodes, reference.nodes, strict=True):
        names = {value.name for value in theirs.values}
        if any(value.role == "output" for value in theirs.values):
            for value in (value for value in ours.values if value.name not in names):
                theirs.values.append(replace(value, is_unread=True))
            pairs.update([(ours, theirs)])
    reference.nodes = [node for _, node in pairs]
    return compare(target, reference, pairs, tolerance)


class AgainstGraph:
    """Takes one method's iterations in order, since one may leave state for the next."""

    def __init__(self, method: DeviceMethod, tolerance: Tolerance) -> None:
        from etdb.actions.device.replay import Replayer  # This imports torch.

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
            ours, theirs = value.target, make and make("", "output")
            if (
                ours.read
                and theirs
                and theirs.read
                and ours.shape == theirs.shape
                and not ours.is_unread
            ):
                distance = measure(ours.read(), theirs.read()) if ours.read().size else None
                errors.append(ratio(*distance[1:]) if distance else np.inf * bool(ours.read().size))
        node.own_error = max((e for e in errors if e is not None and e == e), default=None)


def against_outputs(
    method: DeviceMethod, iteration: LoggedIteration, tolerance: Tolerance
) -> Result:
    """All that can be done without evaluating the graph: check the outputs, and look for NaN."""
    check = partial(_check_outputs, method, iteration, tolerance)
    if iteration.test_case_id in method.cases:
        result = check(method.cases[iteration.test_case_id].get("expected_output", []))
    else:
        # Agreeing with a case shows that it was run. Differing from all of them shows nothing.
        tried = (check(case.get("expected_output", [])) for case in method.cases.values())
        result = next(filter(_is_as_expected, tried), None) or check([])
    _find_first_nan(result)
    # The other operators had nothing to be compared with, and would bury the rows that matter.
    result.nodes = [node for node in result.nodes if node.reference or _unfinite(node)]
    return result


def _is_as_expected(result: Result) -> bool:
    return any(node.verdict == AGREES for node in result.nodes)


def _check_outputs(
    method: DeviceMethod, iteration: LoggedIteration, tolerance: Tolerance, expected: Sequence[Row]
) -> Result:
    sites = method.sites(iteration, with_all_outputs=True)
    # A method returns the buffers that it updated first, if at all; a test case lists none.
    final = sites[-1].outputs if sites and sites[-1].name == OUTPUTS else []
    wanted = dict(
        zip((slot.position for slot in reversed(final)), reversed(expected), strict=False)
    )

    def maker_of(site: Site, slot: Slot) -> values.Maker | None:
        row = wanted.get(slot.position) if site.name == OUTPUTS else None
        return row and values.stored(method.connection, row)

    reference = method.snapshot(iteration, sites, maker_of)
    return paired(method.as_logged(iteration, sites), reference, tolerance)


def _unfinite(node: NodeResult) -> list[ValueResult]:
    read = [value for value in node.outputs if not value.target.is_unread]
    return [value for value in read if not np.isfinite(_figures(value)).all()]


def _figures(value: ValueResult) -> list[float]:
    return [figure for figure in value.target.statistics if figure is not None]


def _find_first_nan(result: Result) -> None:
    for node in result.nodes:
        for value in _unfinite(node):
            if _is_as_expected(result):
                note(f"{node.target.name} gives NaN or infinity, but the outputs are as expected")
                return
            if np.isnan(_figures(value)).any():  # An infinity is often a mask, and no fault.
                result.cause = Cause(node, value, "unknown", "it is the first to give NaN")
                return
