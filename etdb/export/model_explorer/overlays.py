"""Delegation, error and time in Model Explorer's node data format.

Model Explorer adds up the values that are numbers, and only shows those that are text. So whatever
is unknown, shared or too short to measure is text.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import cycle

from etdb.diagram.nodes import BELOW, CONTROL, ESTIMATED, MODULE, OPERATOR, Amount, DiagramNode
from etdb.export.model_explorer.graph import ExplorerGraph, Json

_LOWEST, _MIDDLE, _HIGHEST, _NO_NUMBER = "#fff7ec", "#fdbb84", "#b30000", "#d5d9de"
_GRADIENT = [
    {"stop": 0, "bgColor": _LOWEST},
    {"stop": 0.03, "bgColor": "#fee0b6"},  # Most nodes are far below the greatest.
    {"stop": 0.2, "bgColor": _MIDDLE},
    {"stop": 1, "bgColor": _HIGHEST},
]
#: Model Explorer counts a layer's nodes by colour, so no two places may share one.
_PLACE_COLOURS = {
    "CPU fallback": "#e69f00",
    "CPU": "#f0c566",
    "CPU (custom)": "#d55e00",
    "CPU (bookkeeping)": "#f7e9c8",
    "CPU (fused)": "#f0e442",
    "XnnpackBackend": "#0072b2",
    "unknown": _NO_NUMBER,
}
_SPARE_COLOURS = ("#009e73", "#cc79a7", "#56b4e9", "#5d3a9b", "#7f5539", "#004d40", "#882255")


def overlays(graph: ExplorerGraph) -> Iterator[tuple[str, Json]]:
    """Yield each overlay that the files give, with the stem of its file's name."""
    measures = graph.diagram.measures
    if not measures["backend"].missing:
        yield "delegation", _delegation(graph)
    if not measures["error"].missing:
        yield "error", _error(graph)
    if not measures["time"].missing:
        # Model Explorer opens on the last overlay, which should be the first phase.
        for position, timing in reversed(list(enumerate(graph.diagram.timings))):
            yield f"time-{timing.phase}" if timing.phase else "time", _time(graph, position)


def _delegation(graph: ExplorerGraph) -> Json:
    colours, spare = dict(_PLACE_COLOURS), cycle(_SPARE_COLOURS)
    results = {}
    for node, id_ in graph.ids.items():
        if node.kind == OPERATOR and node.backends:
            place = _place(node)
            if place not in colours:
                colours[place] = next(spare)
            results[id_] = {"value": place, "bgColor": colours[place]}
    return {
        "name": "Delegation",
        "results": results,
        "hideInAggregatedStatsTable": True,
        "hideInChildrenStatsTable": True,
        "showExpandedSummaryOnGroupNode": True,
    }


def _place(node: DiagramNode) -> str:
    if node.fallbacks:
        return "CPU fallback"
    (backend,) = node.backends
    return f"{backend} ({node.role})" if node.role else backend


def _error(graph: ExplorerGraph) -> Json:
    # A layer cannot be coloured, so its own operators show its error. That is left out where it
    # is owed to what is in it, unless the layer is itself a cause.
    errors = {}
    for group in graph.diagram.root.walk():
        is_own = group.is_cause or not any(child.error for child in group.children)
        for child in group.children:
            error = child.error or (group.error if is_own and group.kind == MODULE else None)
            if error and child.kind == OPERATOR:
                errors[graph.ids[child]] = error
    overlay = _graded(graph.diagram.measures["error"].title, errors)
    # Errors do not add up.
    return overlay | {"hideAggregatedStats": ["sum", "avg"], "hideInChildrenStatsTable": True}


def _time(graph: ExplorerGraph, position: int) -> Json:
    times = {
        id_: node.total[position]
        for node, id_ in graph.ids.items()
        if node.total and node.kind != CONTROL  # A control's total holds its branches' time.
    }
    times |= {graph.time_ids[row.name]: row.time for row in graph.diagram.other_times[position]}
    timing = graph.diagram.timings[position]
    # The phase comes first, since a column's heading shows only the start.
    name = f"{timing.label.capitalize()} ({timing.unit})"
    name = name if timing.phase else f"Time ({timing.unit}), {timing.label}"
    if ESTIMATED not in name.lower() and any(time.basis == ESTIMATED for time in times.values()):
        name += ", with estimates"
    return _graded(name, times)


def _graded(name: str, amounts: Mapping[str, Amount]) -> Json:
    """Make an overlay that is coloured from its least number to its greatest."""
    results = {id_: _result(amount) for id_, amount in amounts.items()}
    numbers = [result for result in results.values() if "bgColor" not in result]
    if len({result["value"] for result in numbers}) == 1:  # A gradient would leave these blank.
        for result in numbers:
            result["bgColor"] = _MIDDLE if result["value"] else _LOWEST
    return {"name": name, "results": results, "gradient": _GRADIENT}


def _result(amount: Amount) -> Json:
    if amount.basis == BELOW:
        return {"value": amount.text, "bgColor": _LOWEST}
    if amount.value is None:
        return {"value": amount.text, "bgColor": _NO_NUMBER}
    if not math.isfinite(amount.value):  # JSON has no such numbers.
        return {"value": amount.text, "bgColor": _HIGHEST}
    return {"value": float(f"{amount.value:.6g}")}
