"""Comparing each iteration of a run with its graph, or failing that with its bundled outputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib.util import find_spec

import sqlalchemy as sa

from etdb.actions.device.against_graph import AgainstGraph
from etdb.actions.device.against_outputs import against_outputs
from etdb.actions.device.bounds import bounds_for
from etdb.actions.device.method import DeviceMethod
from etdb.compare.results import Result
from etdb.compare.tolerance import Tolerance
from etdb.notes import note, warn
from etdb.queries.logged import LoggedIteration, logged_iterations
from etdb.store.names import listed
from etdb.store.rows import Row


def against_the_graph(
    connection: sa.Connection, run: Row, tolerance: Tolerance
) -> Iterator[Result]:
    method_of = cache(partial(DeviceMethod, connection))
    has_torch = find_spec("torch") is not None
    comparer = cache(
        lambda m: AgainstGraph(m, bounds_for(tolerance, m.is_quantized, m.is_quantized))
    )
    unknown = []
    for iteration in (each for each in logged_iterations(connection, run) if each.calls):
        method = method_of(iteration.method_id)
        result = comparer(method).result(iteration) if has_torch and method.graph else None
        if result is None:
            if not has_torch or not method.graph:
                lack = "the model's ETRecord" if has_torch else 'torch (pip install ".[torch]")'
                note(f"without {lack}, only the outputs are checked, and NaN is looked for")
            bounds = bounds_for(tolerance, method.is_quantized, False)
            result = against_outputs(method, iteration, bounds)
            if not any(node.reference for node in result.nodes):
                unknown.append(iteration)
        yield result
    _warn_of_unknown_inputs(unknown, has_torch)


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
