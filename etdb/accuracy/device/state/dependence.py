"""Find the elements of logged values that depend on buffer contents which are not known.

The operators that read such a buffer are evaluated twice, with different contents in the unknown
elements. Attention over only the positions that logged calls wrote gives the same both times.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdb.accuracy.device import evaluate as ev
from etdb.ingest.records.graph import Graph


class Dependence(NamedTuple):
    #: What the value is with the assumed contents, and with the alternative ones.
    assumed: Any
    alternative: Any
    #: True for each element that differs between the two.
    mask: NDArray[np.bool_]


def changed_everywhere(tensor: Any) -> Any:
    """Return a tensor like this one, in which every element is different."""
    if not ev.is_tensor(tensor):
        return tensor
    array, dtype = ev.to_numpy(tensor)
    if array.dtype.kind == "f":  # Adding 1 would not change an infinity or a large number.
        return ev.to_torch(np.where(np.abs(array) < 100, array + 1, 0).astype(array.dtype), dtype)
    return ~tensor if dtype == "bool" else tensor + 1


def dependences(
    graph: Graph,
    alternatives: Mapping[str, Any],
    logged: Collection[str],
    given: Callable[[str], Any],
) -> Iterator[tuple[str, Dependence]]:
    """Yield each logged or returned value that the alternative contents change.

    `alternatives` is by the names of the graph's values. `given` returns a logged value or one of
    the graph's arguments, and None for any other.
    """
    affected, targets = set(alternatives), []
    returned = {output.value for output in graph.outputs}
    for node in graph.nodes:
        if any(name in affected for _, name in node.inputs):
            targets += [name for name in node.results if name in logged or name in returned]
            affected.update(name for name in node.results if name not in logged)
    assumed = ev.evaluate_part(graph, targets, given)
    other = ev.evaluate_part(graph, targets, lambda name: alternatives.get(name, given(name)))
    for name in (name for name in targets if ev.is_tensor(assumed[name])):
        mask = _differing(assumed[name], other[name])
        if mask.any():
            yield name, Dependence(assumed[name], other[name], mask)


def _differing(tensor: Any, other: Any) -> NDArray[np.bool_]:
    if not ev.is_tensor(other) or tensor.shape != other.shape:
        return np.ones(tuple(tensor.shape), np.bool_)
    return np.asarray((tensor != other) & ~(tensor.isnan() & other.isnan()))
