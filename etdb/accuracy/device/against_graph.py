"""Compare a device's run with its exported graph, or failing that, with its expected outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import sqlalchemy as sa
from msgspec.structs import replace

from etdb.accuracy.compare.results import DIFFERS, DRIFT, REGION, Divergence, Region, StepResult
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device.against_outputs import against_outputs
from etdb.accuracy.device.by_site import compare_logged, locate, site_evidence
from etdb.accuracy.device.method import DeviceMethod, Operand, Site
from etdb.accuracy.device.own_error import blame_own_error
from etdb.accuracy.device.pairing import shows_same_inputs
from etdb.accuracy.device.values import drop_computed
from etdb.accuracy.device.weights import add_weight_details
from etdb.accuracy.messages import warn_of_uncompared
from etdb.extras import require
from etdb.notes import note, warn
from etdb.queries.catalog.logged import LoggedIteration, logged_iterations
from etdb.store.names import listed
from etdb.store.rows import Row
from etdb.values.snapshots import CallValue

if TYPE_CHECKING:
    from etdb.accuracy.device.replay import Replayed


def against_graph(
    connection: sa.Connection, run: Row, tolerance: Tolerance
) -> Iterator[StepResult]:
    method_of = cache(partial(DeviceMethod, connection))
    comparer = cache(partial(_GraphComparer, tolerance=tolerance))
    missing_for = cache(_missing_for_graph)
    uncompared: dict[tuple[str, str], list[str]] = defaultdict(list)
    for iteration in (each for each in logged_iterations(connection, run) if each.calls):
        method = method_of(iteration.method_id)
        obstacle = missing_for(method)
        result = None if obstacle else comparer(method).result(iteration)
        if result is None:
            bounds = tolerance.for_quantized(method.is_quantized, False)
            result = against_outputs(method, iteration, bounds)
            if not any(node.reference for node in result.nodes):
                why = _why_uncompared(method, iteration, obstacle)
                uncompared[iteration.method, why].append(str(iteration.number))
        yield result
    for (name, why), numbers in uncompared.items():
        warn_of_uncompared(numbers, name, why)


def _missing_for_graph(method: DeviceMethod) -> str | None:
    """Return what is missing to evaluate the method's graph, if anything, and note it."""
    missing = [] if method.graph else ["the model's ETRecord"]
    if find_spec("torch") is None:
        missing.append('torch (pip install ".[torch]")')
    if not missing:
        return None
    obstacle = " and ".join(missing)
    note(f"without {obstacle}, only the outputs are checked, and NaN is looked for")
    return obstacle


def _why_uncompared(method: DeviceMethod, iteration: LoggedIteration, obstacle: str | None) -> str:
    if obstacle is None:
        why = "its inputs are not known, or its very first operator is wrong"
        return f"{why}. `etdb run` records its inputs"
    if method.known_inputs(iteration):
        return f"no outputs are expected of its inputs, and evaluating the graph takes {obstacle}"
    return "its inputs are not known, and its outputs are not those of any bundled case"


class _GraphComparer:
    """Compares one method's iterations in order, since each may leave state for the next."""

    def __init__(self, method: DeviceMethod, tolerance: Tolerance) -> None:
        self._tolerance = tolerance.for_quantized(method.is_quantized, method.is_quantized)
        self._output_tolerance = partial(tolerance.for_quantized, method.is_quantized, False)
        require("torch", "torch")
        from etdb.accuracy.device.replay import Replayer

        assert method.graph is not None and method.stage_id is not None
        self._method, self._graph = method, method.graph
        self._replayer = Replayer(method.connection, method.graph, method.stage_id)

    def result(self, iteration: LoggedIteration) -> StepResult | None:
        """Compare one iteration. Return None if its inputs are not known."""
        method, logged = self._method, iteration.outputs_by_key()
        sites = method.sites(iteration)
        known = method.known_inputs(iteration)
        for inputs in [known] if known else self._candidate_inputs():
            replayed = self._replayer.replay(inputs, logged, is_forced=False)
            reference = method.snapshot(iteration, sites, partial(_replayed_value, replayed))
            result = compare_logged(method, iteration, sites, reference, self._tolerance)
            # The results outlive this iteration, and must not keep its tensors in memory.
            replayed.computed.clear()
            drop_computed(reference)
            if known or shows_same_inputs(method.graph, sites, result):
                forced = self._replayer.replay(inputs, logged, is_forced=True)
                self._replayer.keep_state(replayed, forced)
                for obstacle in replayed.obstacles:
                    warn(f"some values are not compared: {obstacle}")
                blame_own_error(result, sites, self._graph, forced.value, self._tolerance)
                self._explain(iteration, sites, result, replayed)
                return result
        self._replayer.forget_state()
        return None

    def _explain(
        self,
        iteration: LoggedIteration,
        sites: Sequence[Site],
        result: StepResult,
        replayed: Replayed,
    ) -> None:
        """Find the layers behind the divergence, and those that the comparison skipped."""
        evidence = site_evidence(self._method, iteration, sites, result)
        assert evidence is not None
        why = next(iter(replayed.obstacles), "no logged value that was compared depends on them")
        result.coverage = evidence.coverage(why, replayed.trusted)
        suspects = locate(evidence, sites, result, is_forced=True)
        add_weight_details(self._method, sites, result, suspects)
        if (found := result.divergence) and found.kind == DRIFT:
            result.divergence = replace(found, is_harmless=evidence.do_outputs_agree())
        if result.coverage.gaps and not result.diverges:
            self._check_gaps(iteration, result)

    def _check_gaps(self, iteration: LoggedIteration, result: StepResult) -> None:
        """Let a test case's expected outputs vouch for the operators that were skipped."""
        method, gaps = self._method, result.coverage.gaps
        if not method.cases.get(iteration.test_case_id or 0, {}).get("expected_output"):
            return
        expected = against_outputs(method, iteration, self._output_tolerance())
        names, outputs = list(dict.fromkeys(gaps)), expected.nodes[-1:]
        if wrong := [(n, v) for n in outputs for v in n.outputs if v.verdict == DIFFERS]:
            place = "at export or in the operators that were not checked"
            advice = "import the libraries of custom operators, and then use the Python API"
            region = Region(place, names, len(gaps), outputs, advice)
            why = "it differs from the test case's expected output"
            result.divergence = Divergence(*wrong[0], "unknown", why, REGION, region)
            result.nodes += outputs
            result.is_against_expected = True
        elif expected.coverage.checked and not expected.coverage.gaps:
            note(f"only the test case's expected outputs check {listed(names)}")
            checked = result.coverage.checked + len(gaps)
            result.coverage = replace(result.coverage, checked=checked, gaps=[])

    def _candidate_inputs(self) -> Iterator[Sequence[Row]]:
        seen = set()
        for case in self._method.cases.values():
            content = tuple((row.sha256, row.literal) for row in case.get("input", ()))
            if content and content not in seen:
                seen.add(content)
                yield case["input"]


def _replayed_value(replayed: Replayed, site: Site, operand: Operand) -> CallValue | None:
    return replayed.value(operand.key)
