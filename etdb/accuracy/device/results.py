"""Comparing each iteration of a run with its graph, or failing that with its bundled outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from importlib.util import find_spec

import sqlalchemy as sa

from etdb.accuracy.compare.results import Result
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.device.against_graph import AgainstGraph
from etdb.accuracy.device.against_outputs import against_outputs
from etdb.accuracy.device.bounds import bounds_for
from etdb.accuracy.device.method import DeviceMethod
from etdb.accuracy.messages import warn_of_uncompared
from etdb.notes import note
from etdb.queries.catalog.logged import LoggedIteration, logged_iterations
from etdb.store.rows import Row


def against_the_graph(
    connection: sa.Connection, run: Row, tolerance: Tolerance
) -> Iterator[Result]:
    method_of = cache(partial(DeviceMethod, connection))
    comparer = cache(
        lambda m: AgainstGraph(m, bounds_for(tolerance, m.is_quantized, m.is_quantized))
    )
    obstacle_of = cache(_obstacle)
    uncompared: dict[tuple[str, str], list[str]] = defaultdict(list)
    for iteration in (each for each in logged_iterations(connection, run) if each.calls):
        method = method_of(iteration.method_id)
        obstacle = obstacle_of(method)
        result = None if obstacle else comparer(method).result(iteration)
        if result is None:
            bounds = bounds_for(tolerance, method.is_quantized, False)
            result = against_outputs(method, iteration, bounds)
            if not any(node.reference for node in result.nodes):
                why = _why_uncompared(method, iteration, obstacle)
                uncompared[iteration.method, why].append(str(iteration.number))
        yield result
    for (name, why), numbers in uncompared.items():
        warn_of_uncompared(numbers, name, why)


def _obstacle(method: DeviceMethod) -> str | None:
    """What is lacking to evaluate the method's graph, if anything. It is noted too."""
    lacks = [] if method.graph else ["the model's ETRecord"]
    if find_spec("torch") is None:
        lacks.append('torch (pip install ".[torch]")')
    if not lacks:
        return None
    obstacle = " and ".join(lacks)
    note(f"without {obstacle}, only the outputs are checked, and NaN is looked for")
    return obstacle


def _why_uncompared(method: DeviceMethod, iteration: LoggedIteration, obstacle: str | None) -> str:
    if obstacle is None:
        why = "its inputs are not known, or its very first operator is wrong"
        return f"{why}. `etdb run` records its inputs"
    if method.known_inputs(iteration):
        return f"no outputs are expected of its inputs, and evaluating the graph takes {obstacle}"
    return "its inputs are not known, and its outputs are not those of any bundled case"
