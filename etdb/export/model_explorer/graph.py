"""A method's diagram in Model Explorer's graph format: a list of nodes, each in a layer."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from etdb.diagram.nodes import CONTROL, RUN, Diagram, DiagramNode, OtherTime
from etdb.export.model_explorer.attributes import (
    method_attributes,
    node_attributes,
    time_attributes,
)

Json = dict[str, Any]
#: The layers around a node, outermost first.
Layers = tuple[str, ...]
OTHER_TIME = "(time of no operator)"


class ExplorerGraph:
    """Model Explorer colours and adds up only its nodes, never its layers.

    So a time that is not one operator's gets a node of its own, in the innermost layer that holds
    all the operators that share it.
    """

    def __init__(self, name: str, diagram: Diagram) -> None:
        self.name = name
        self.diagram = diagram
        #: The id of each operator, input and output.
        self.ids: dict[DiagramNode, str] = {}
        #: The id of the node for each of `Diagram.other_times`, by its name.
        self.time_ids: dict[str, str] = {}
        self._taken_ids: set[str] = set()
        #: For each operator, the layers around it that hold nothing else.
        self._lone_layers: dict[DiagramNode, list[DiagramNode]] = {}
        self._layers: dict[DiagramNode, Layers] = {}
        self._groups: dict[Layers, DiagramNode] = {}
        self._place_children(diagram.root, ())
        self._other_times: dict[str, dict[int, OtherTime]] = {}
        for timing, rows in enumerate(diagram.other_times):
            for row in rows:
                self._other_times.setdefault(row.name, {})[timing] = row
        for name in self._other_times:
            self.time_ids[name] = _unused(f"time: {name}", self._taken_ids)

    def as_json(self) -> Json:
        groups = {
            "/".join(layers): node_attributes(self.diagram, group)
            for layers, group in self._groups.items()
        }
        return {
            "id": self.name,
            "nodes": [*map(self._node, self.ids), *map(self._time_node, self.time_ids)],
            "groupNodeAttributes": {"": method_attributes(self.diagram), **groups},
            # By default, Model Explorer hides nodes with TensorFlow's names for constants.
            "nodeLabelsToHide": [],
        }

    def _place_children(self, group: DiagramNode, layers: Layers) -> None:
        taken = {OTHER_TIME}
        for child in _children(group):
            *lone_layers, node = _down_to_lone_operator(child)
            inside = layers
            if node.children:
                inside = (*layers, _unused(_layer_name(node), taken))
                self._groups[inside] = node
            if not node.children or node.kind == CONTROL:
                self.ids[node] = _unused(node.name, self._taken_ids)
                self._lone_layers[node], self._layers[node] = lone_layers, inside
            self._place_children(node, inside)

    def _node(self, node: DiagramNode) -> Json:
        lone_layers = self._lone_layers[node]
        path = ".".join(layer.label for layer in lone_layers)
        return {
            "id": self.ids[node],
            "label": f"{path}: {node.label}" if path else node.label,
            "namespace": "/".join(self._layers[node]),
            "attrs": _pairs(node_attributes(self.diagram, node, lone_layers)),
            "incomingEdges": [
                {
                    "sourceNodeId": self.ids[flow.node],
                    "sourceNodeOutputId": str(flow.node.outputs.index(flow)),
                    "targetNodeInputId": str(position),
                }
                for position, flow in enumerate(node.inputs)
            ],
            "outputsMetadata": [
                {"id": str(position), "attrs": _pairs({"shape": flow.type})}
                for position, flow in enumerate(node.outputs)
            ],
        }

    def _time_node(self, name: str) -> Json:
        rows = self._other_times[name]
        sharers = next(iter(rows.values())).operators
        times = {timing: row.time for timing, row in rows.items()}
        attributes = _pairs(time_attributes(self.diagram, "time", times))
        if sharers:
            links = {"type": "node_ids", "nodeIds": [self.ids[each] for each in sharers]}
            attributes.append({"key": "time of", "value": links})
            label = f"(time of {_summary([each.label for each in sharers])})"
            layers = _common([self._layers[each] for each in sharers])
        else:
            label, layers = name, (OTHER_TIME,)
        return {
            "id": self.time_ids[name],
            "label": label,
            "namespace": "/".join(layers),
            "attrs": attributes,
        }


def _children(group: DiagramNode) -> Iterator[DiagramNode]:
    """Yield a group's children with no runs: Model Explorer splits large layers by itself."""
    for child in group.children:
        yield from _children(child) if child.kind == RUN else [child]


def _down_to_lone_operator(node: DiagramNode) -> list[DiagramNode]:
    """Return the path from a layer to its only operator, or else the node alone.

    Model Explorer drops a layer that holds one operator, so that operator must speak for it.
    """
    path = [node]
    while len(path[-1].children) == 1 and path[-1].kind != CONTROL:
        path += path[-1].children
    return [node] if path[-1].children else path


def _layer_name(group: DiagramNode) -> str:
    """Name a layer, with no character that splits a namespace, nor a sign that the font lacks."""
    name = re.sub(r"[/\\;]", "_", group.label).replace("\N{MULTIPLICATION SIGN}", "x") or "_"
    return f"{name} (part {group.part[0]} of {group.part[1]})" if group.part else name


def _unused(name: str, taken: set[str]) -> str:
    """Return the name, numbered if it is taken, and take it."""
    unused, number = name, 1
    while unused in taken:
        number += 1
        unused = f"{name} ({number})"
    taken.add(unused)
    return unused


def _common(paths: list[Layers]) -> Layers:
    levels = zip(*paths, strict=False)
    return tuple(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))


def _summary(labels: list[str]) -> str:
    return " + ".join(labels) if len(labels) <= 3 else f"{len(labels):,} operators"


def _pairs(attributes: dict[str, str]) -> list[Json]:
    return [{"key": key, "value": value} for key, value in attributes.items()]
