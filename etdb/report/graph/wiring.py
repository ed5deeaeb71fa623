"""Find the edges among each group's children, and those that cross its border."""

from collections import defaultdict
from itertools import pairwise

from etdb.diagram.nodes import DiagramNode, Flow
from etdb.report.graph.layout import BORDER, Link

#: A group's edges, each with the values that it carries.
Wires = dict[Link, dict[Flow, None]]


def wires_by_group(root: DiagramNode) -> dict[DiagramNode, Wires]:
    """Follow each value out of the groups around its producer, and into those around its reader."""
    wires: dict[DiagramNode, Wires] = defaultdict(lambda: defaultdict(dict))
    ports: dict[DiagramNode, dict[Flow, int]] = defaultdict(dict)
    places: dict[DiagramNode, int] = {}
    # Each node with the groups around it, outermost first.
    routes: dict[DiagramNode, tuple[DiagramNode, ...]] = {root: (root,)}
    nodes = list(root.walk())
    for group in nodes:
        for place, child in enumerate(group.children):
            places[child], routes[child] = place, (*routes[group], child)

    def port(group: DiagramNode, flow: Flow) -> int:
        return ports[group].setdefault(flow, len(ports[group]))

    for reader in nodes:
        into = routes[reader]
        for flow in reader.inputs:
            out, depth = routes[flow.node], 1
            while out[depth] is into[depth]:
                depth += 1
            wires[out[depth - 1]][Link(places[out[depth]], places[into[depth]])][flow] = None
            if flow.node.parent is not reader.parent:
                for group, child in pairwise(out[depth:]):
                    wires[group][Link(places[child], BORDER, port(group, flow))][flow] = None
                for group, child in pairwise(into[depth:]):
                    wires[group][Link(BORDER, places[child], port(group, flow))][flow] = None
    return wires
