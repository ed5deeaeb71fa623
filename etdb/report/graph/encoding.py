"""Write a diagram as the JSON that `static/graph` draws.

A key whose value would be null, false or empty is left out. All strings are plain text. Most keys
are the fields of `etdb.diagram.nodes`, and these are the others:

- `nodes`: a node's id is its index. The first is the method, and a parent precedes its children.
- `values`: what flows on edges, as `{node, type}`. `inputs` and `outputs` are indices in it.
- `layouts`: as in `layout.Layout`, in pixels from the top left, with all the children closed.
  An edge from -1 enters at the top border, and one to -1 leaves at the bottom.
- `backends`: the colour of each.
- A node's `source` names no folders, since a report is passed on.
- A node's `detail` is the second line of its box, and `operators` counts those in a group.
- A group's `layout` is an index in `layouts`, or else `layout_note` says why it has none.
  Its `wires` are the values that each edge of that layout carries.
"""

import base64
import gzip
import math
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import PureWindowsPath
from typing import Any

import msgspec

from etdb.diagram.nodes import CONTROL, OPERATOR, UNKNOWN, Amount, Diagram, DiagramNode, Flow
from etdb.report.colours import GREY
from etdb.report.graph.layout import Layout, Structure, lay_out
from etdb.report.graph.wiring import Wires, wires_by_group
from etdb.text.numbers import counted

Json = dict[str, Any]

#: The pixels of a character of the label and of the detail, and those around them.
_LABEL_PX, _DETAIL_PX, _PADDING_PX = 7.2, 6.2, 28
#: The pixels of a time or a size, and of the button that opens a group.
_AMOUNT_PX, _BUTTON_PX = 64, 14
_LEAST_WIDTH, _MOST_WIDTH, _WIDTH_STEP = 112, 260, 8


def packed(content: Json) -> str:
    """Compress JSON, most of which repeats, and make it safe to put in a page."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(content), 6, mtime=0)).decode()


def encode(diagram: Diagram, colour_of: Callable[[str], str]) -> Json:
    nodes = list(diagram.root.walk())
    ids = {node: id_ for id_, node in enumerate(nodes)}
    flows = {flow: id_ for id_, flow in enumerate(f for node in nodes for f in node.outputs)}
    operators = _operator_counts(nodes)
    encoded = [_node(node, ids, flows, operators[node]) for node in nodes]
    wires = wires_by_group(diagram.root)
    widths = [_width(node) for node in encoded]
    structures = {
        node: Structure(tuple(widths[ids[c]] for c in node.children), tuple(wires.get(node, ())))
        for node in nodes
        if node.children
    }
    distinct = list(dict.fromkeys(structures.values()))
    results = dict(zip(distinct, lay_out(distinct), strict=True))
    layouts = {key: result for key, result in results.items() if isinstance(result, Layout)}
    numbers = {structure: number for number, structure in enumerate(layouts)}
    for group, structure in structures.items():
        if structure in layouts:
            carried = _wires(wires.get(group, {}), flows)
            encoded[ids[group]] |= _present(layout=numbers[structure], wires=carried)
        else:
            encoded[ids[group]]["layout_note"] = results[structure]
    failures = dict.fromkeys(result for result in results.values() if isinstance(result, str))
    return _present(
        name=diagram.name,
        stage=diagram.stage,
        notes=diagram.notes,
        warnings=[*diagram.warnings, *failures],
        nodes=encoded,
        values=[{"node": ids[flow.node], "type": flow.type} for flow in flows],
        layouts=[layout._asdict() for layout in layouts.values()],
        partitions=[
            _present(**vars(call) | {"bytes": _amount(call.bytes), "times": _amounts(call.times)})
            for call in diagram.partitions
        ],
        timings=[_present(**timing._asdict()) for timing in diagram.timings],
        measures={name: _present(**each._asdict()) for name, each in diagram.measures.items()},
        backends={b: GREY if b == UNKNOWN else colour_of(b) for b in diagram.root.backends},
        findings={str(n): _present(**each._asdict()) for n, each in diagram.findings.items()},
    )


def _operator_counts(nodes: list[DiagramNode]) -> Counter[DiagramNode]:
    counts: Counter[DiagramNode] = Counter()
    for node in reversed(nodes):
        if node.parent:
            counts[node.parent] += counts[node] + (node.kind in (OPERATOR, CONTROL))
    return counts


def _node(
    node: DiagramNode, ids: Mapping[DiagramNode, int], flows: Mapping[Flow, int], operators: int
) -> Json:
    return _present(
        kind=node.kind,
        name=node.name,
        label=node.label,
        detail=_detail(node, operators),
        parent=node.parent and ids[node.parent],
        children=[ids[child] for child in node.children],
        part=node.part,
        op=node.op,
        module=node.module,
        source=node.source and _without_folders(node.source),
        code=node.code,
        inputs=[flows[flow] for flow in node.inputs],
        outputs=[flows[flow] for flow in node.outputs],
        weights=[{"name": weight.name, "type": weight.type} for weight in node.weights],
        arguments=node.arguments,
        operators=operators or None,
        backends=node.backends,
        precisions=node.precisions,
        partitions=node.partitions,
        fallbacks=node.fallbacks or None,
        role=node.role,
        reason=node.reason,
        fix=node.fix,
        root_cause=node.root_cause,
        total=_amounts(node.total),
        own=_amounts(node.own) if any(node.own) else None,
        whole=_amounts(node.whole),
        bytes=_amount(node.bytes),
        error=_amount(node.error),
        is_cause=node.is_cause,
        findings=node.findings,
    )


@lru_cache(maxsize=1024)
def _without_folders(source: str) -> str:
    return PureWindowsPath(source).name


def _detail(node: DiagramNode, operators: int) -> str:
    if node.children and node.kind != CONTROL:
        what = node.op or counted(operators, "operator")
        return f"{what}, part {node.part[0]} of {node.part[1]}" if node.part else what
    flows = node.outputs or (() if node.kind == OPERATOR else node.inputs)
    return flows[0].type + ", …" * (len(flows) > 1) if flows else ""


def _width(node: Json) -> int:
    """Leave room for an amount: beside a group's detail, or beside an operator's shorter line."""
    label, detail = _LABEL_PX * len(node.get("label", "")), _DETAIL_PX * len(node.get("detail", ""))
    if "children" in node:
        text = max(label + _BUTTON_PX, detail + _AMOUNT_PX)
    else:
        text = max(label, detail, min(label, detail) + _AMOUNT_PX)
    width = _WIDTH_STEP * math.ceil((text + _PADDING_PX) / _WIDTH_STEP)
    return max(_LEAST_WIDTH, min(_MOST_WIDTH, width))


def _wires(wires: Wires, flows: Mapping[Flow, int]) -> list[list[int]]:
    return [[flows[flow] for flow in carried] for carried in wires.values()]


def _amounts(amounts: list[Amount] | list[Amount | None]) -> list[Json | None]:
    return [_amount(amount) for amount in amounts]


def _amount(amount: Amount | None) -> Json | None:
    """JSON has no infinity, so the largest float stands for it."""
    if amount is None:
        return None
    value, text, share, basis, note = amount
    if isinstance(value, float):
        value = sys.float_info.max if math.isinf(value) else float(f"{value:.6g}")
    share = None if share is None else float(f"{share:.4g}")
    return _present(value=value, text=text, share=share, basis=basis, note=note)


def _present(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value or type(value) in (int, float)}
