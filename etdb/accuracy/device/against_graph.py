"""Compare a device's run with its exported graph, or failing that, with its expected outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import sqlalchemy as sa

from etdb.accuracy.compare.results import StepResult
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device.against_outputs import against_outputs
from etdb.accuracy.device.method import DeviceMethod
from etdb.accuracy.device.state.blame import blame_lost_start
from etdb.accuracy.device.state.facts import read_call_facts
from etdb.accuracy.messages import warn_of_uncompared
from etdb.extras import require
from etdb.notes import note
from etdb.queries.catalog.logged import LoggedIteration, logged_iterations
from etdb.store.rows import Row

if TYPE_CHECKING:
    from etdb.accuracy.device.graph_comparer import GraphComparer
    from etdb.accuracy.device.state.buffers import RunState


def against_graph(
    connection: sa.Connection, run: Row, tolerance: Tolerance
) -> Iterator[StepResult]:
    """Compare each iteration. If the program lacks a buffer's start, try zeros for it too."""
    results = list(_RunComparer(connection, run, tolerance).results())
    if any(method.lost_starts and result.diverges for method, result in results):
        from_zeros = _RunComparer(connection, run, tolerance, clears_lost=True).results()
        for (method, result), (_, other) in zip(results, from_zeros, strict=True):
            blame_lost_start(
                result, method.lost_starts, None if other.is_against_expected else other
            )
    return (result for _, result in results)


class _RunComparer:
    def __init__(
        self, connection: sa.Connection, run: Row, tolerance: Tolerance, clears_lost: bool = False
    ) -> None:
        self._clears_lost = clears_lost
        self._iterations = logged_iterations(connection, run)
        self._facts = read_call_facts(connection, run)
        self._tolerance = tolerance
        self._method = cache(partial(DeviceMethod, connection))
        self._missing_for = cache(_missing_for_graph)
        self._comparers: dict[DeviceMethod, GraphComparer] = {}

    def results(self) -> Iterator[tuple[DeviceMethod, StepResult]]:
        uncompared: dict[tuple[str, str], list[str]] = defaultdict(list)
        unlogged: list[LoggedIteration] = []  # Followed only if a logged iteration comes later.
        for iteration in (i for i in self._iterations if not self._facts[i.id].is_constant):
            if not iteration.calls:
                unlogged.append(iteration)
                continue
            while unlogged:
                self._follow(unlogged.pop(0))
            method, facts = self._method(iteration.method_id), self._facts[iteration.id]
            obstacle = self._missing_for(method)
            result = None if obstacle else self._comparer(method).result(iteration, facts.start)
            if result is None:
                bounds = method.widened(self._tolerance, False)
                result = against_outputs(method, iteration, bounds)
                if not any(node.reference for node in result.nodes):
                    why = facts.method_note or _why_uncompared(method, iteration, obstacle)
                    uncompared[iteration.method, why].append(str(iteration.number))
                if method.id is None and self._comparers:
                    self._state.doubt_all()
            result.phase = facts.phase
            yield method, result
        for (name, why), numbers in uncompared.items():
            warn_of_uncompared(numbers, name, why)

    def _follow(self, iteration: LoggedIteration) -> None:
        method = self._method(iteration.method_id)
        if method.state.names and not self._missing_for(method):
            self._comparer(method).follow(iteration, self._facts[iteration.id].start)

    def _comparer(self, method: DeviceMethod) -> GraphComparer:
        if method not in self._comparers:
            require("torch", "torch")
            from etdb.accuracy.device.graph_comparer import GraphComparer

            self._comparers[method] = GraphComparer(method, self._tolerance, self._state)
        return self._comparers[method]

    @cached_property
    def _state(self) -> RunState:
        from etdb.accuracy.device.state.buffers import RunState

        return RunState(self._clears_lost)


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
