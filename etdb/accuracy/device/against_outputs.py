"""Comparing one iteration with the expected outputs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from etdb.accuracy.compare.results import AGREES, Cause, NodeResult, Result, ValueResult
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device import values
from etdb.accuracy.device.method import OUTPUTS, DeviceMethod, Site, Slot
from etdb.accuracy.device.pairing import paired
from etdb.notes import note
from etdb.queries.catalog.logged import LoggedIteration
from etdb.store.rows import Row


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
    result.is_against_expected = True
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
