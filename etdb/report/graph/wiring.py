"""Find the edges among each group's children, and those that cross its border."""

from collections import defaultdict

from etdb.diagram.nodes import DiagramNode, Flow
from etdb.report.graph.layout import BORDER, Link

#: A group's edges, each with the values that it carries.
Wires = dict[Link, dict[Flow, None]]


def wires_by_group(root: DiagramNode) -> dict[DiagramNode, Wires]:
    """Follow each value out of the groups around its producer, and into those around its reader."""
    wires: dict[DiagramNode, Wires] = defaultdict(lambda: defaultdict(dict))
    ports: dict[DiagramNode, dict[Flow, int]] = defaultdict(dict)
    # The groups around each node, outermost first, each with the place of what leads to the node.
    routes: dict[DiagramNode, tuple[tuple[DiagramNode, int], ...]] = {root: ()}
    for group in root.walk():
        for place, child in enumerate(group.children):
            routes[child] = (*routes[group], (group, place))

    def port(group: DiagramNode, flow: Flow) -> int:
        return ports[group].setdefault(flow, len(ports[group]))

    for reader in root.walk():
        for flow in reader.inputs:
            out, into = routes[flow.node], routes[reader]
            depth = next(d for d, (a, b) in enumerate(zip(out, into, strict=False)) if a != b)
            wires[out[depth][0]][Link(out[depth][1], into[depth][1])][flow] = None
            for group, place in out[depth + 1 :]:
                wires[group][Link(place, BORDER, port(group, flow))][flow] = None
            for group, place in into[depth + 1 :]:
                wires[group][Link(BORDER, place, port(group, flow))][flow] = None
    return wires
