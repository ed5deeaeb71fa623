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
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import PureWindowsPath
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from etdb.diagram.nodes import (
    CONTROL,
    OPERATOR,
    UNKNOWN,
    Amount,
    DelegateCall,
    Diagram,
    DiagramNode,
    Flow,
)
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


class _AmountJson(Struct, omit_defaults=True):
    value: float | None = None
    text: str | None = None
    share: float | None = None
    basis: str | None = None
    note: str | None = None


class _ValueJson(Struct):
    node: int
    type: str


class _NodeJson(Struct, omit_defaults=True):
    kind: str
    name: str = ""
    label: str = ""
    detail: str = ""
    parent: int | None = None
    children: Sequence[int] = ()
    part: tuple[int, int] | None = None
    op: str = ""
    module: str = ""
    source: str | None = None
    code: str | None = None
    inputs: list[int] = []
    outputs: list[int] = []
    weights: Sequence[Json] = ()
    arguments: str | None = None
    operators: int = 0
    backends: dict[str, int] = {}
    precisions: dict[str, int] = {}
    partitions: list[int] = []
    fallbacks: int = 0
    role: str | None = None
    reason: str | None = None
    fix: str | None = None
    root_cause: str | None = None
    total: list[_AmountJson | None] = []
    own: Sequence[_AmountJson | None] = ()
    whole: Sequence[_AmountJson | None] = ()
    bytes: _AmountJson | None = None
    error: _AmountJson | None = None
    is_cause: bool = False
    findings: list[int] = []
    layout: int | None = None
    wires: Sequence[list[int]] = ()
    layout_note: str | None = None


def packed(content: Json) -> str:
    """Compress JSON, most of which repeats, and make it safe to put in a page."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(content), 4, mtime=0)).decode()


def encode(diagram: Diagram, colour_of: Callable[[str], str]) -> Json:
    nodes = list(diagram.root.walk())
    ids = {node: id_ for id_, node in enumerate(nodes)}
    flows = {flow: id_ for id_, flow in enumerate(f for node in nodes for f in node.outputs)}
    operators = _operator_counts(nodes)
    encoded = [_node(node, ids, flows, operators.get(node, 0)) for node in nodes]
    wires = wires_by_group(diagram.root)
    widths = [_width(len(node.label), len(node.detail), bool(node.children)) for node in encoded]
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
        own, result = encoded[ids[group]], results[structure]
        if isinstance(result, str):
            own.layout_note = result
        else:
            own.layout, own.wires = numbers[structure], _wires(wires.get(group, {}), flows) or ()
    failures = dict.fromkeys(result for result in results.values() if isinstance(result, str))
    return _present(
        name=diagram.name,
        stage=diagram.stage,
        notes=diagram.notes,
        warnings=[*diagram.warnings, *failures],
        nodes=encoded,
        values=[_ValueJson(ids[flow.node], flow.type) for flow in flows],
        layouts=[layout._asdict() for layout in layouts.values()],
        partitions=list(map(_call, diagram.partitions)),
        timings=[_present(**timing._asdict()) for timing in diagram.timings],
        measures={name: _present(**each._asdict()) for name, each in diagram.measures.items()},
        backends={b: GREY if b == UNKNOWN else colour_of(b) for b in diagram.root.backends},
        findings={str(n): _present(**each._asdict()) for n, each in diagram.findings.items()},
    )


def _operator_counts(nodes: list[DiagramNode]) -> dict[DiagramNode, int]:
    """Count the operators in each group. The nodes come before their children."""
    counts: dict[DiagramNode, int] = {}
    for node in reversed(nodes):
        if node.children:
            counts[node] = sum(
                counts.get(child, 0) + (child.kind in (OPERATOR, CONTROL))
                for child in node.children
            )
    return counts


def _node(
    node: DiagramNode, ids: Mapping[DiagramNode, int], flows: Mapping[Flow, int], operators: int
) -> _NodeJson:
    encoded = _NodeJson(
        kind=node.kind,
        name=node.name,
        label=node.label,
        detail=_detail(node, operators),
        parent=ids[node.parent] if node.parent else None,
        part=node.part,
        op=node.op,
        module=node.module,
        source=_without_folders(node.source) if node.source else None,
        code=node.code or None,
        inputs=[flows[flow] for flow in node.inputs],
        outputs=[flows[flow] for flow in node.outputs],
        arguments=node.arguments,
        backends=node.backends,
        precisions=node.precisions,
        partitions=node.partitions,
        fallbacks=node.fallbacks,
        role=node.role,
        reason=node.reason,
        fix=node.fix or None,
        root_cause=node.root_cause,
        total=_amounts(node.total),
        bytes=_amount(node.bytes),
        error=_amount(node.error),
        is_cause=node.is_cause,
        findings=node.findings,
    )
    if node.weights:
        encoded.weights = [{"name": weight.name, "type": weight.type} for weight in node.weights]
    if node.children:
        encoded.children, encoded.operators = [ids[child] for child in node.children], operators
    if any(node.own):
        encoded.own = _amounts(node.own)
    if node.whole:
        encoded.whole = _amounts(node.whole)
    return encoded


def _call(call: DelegateCall) -> Json:
    amounts = {"bytes": _amount(call.bytes), "times": _amounts(call.times)}
    return _present(**asdict(call) | amounts)


@lru_cache(maxsize=1024)
def _without_folders(source: str) -> str:
    return PureWindowsPath(source).name


def _detail(node: DiagramNode, operators: int) -> str:
    if node.children and node.kind != CONTROL:
        what = node.op or counted(operators, "operator")
        return f"{what}, part {node.part[0]} of {node.part[1]}" if node.part else what
    flows = node.outputs or (() if node.kind == OPERATOR else node.inputs)
    return flows[0].type + ", …" * (len(flows) > 1) if flows else ""


@lru_cache(maxsize=1024)
def _width(label_length: int, detail_length: int, is_group: bool) -> int:
    """Leave room for an amount: beside a group's detail, or beside an operator's shorter line."""
    label, detail = _LABEL_PX * label_length, _DETAIL_PX * detail_length
    if is_group:
        text = max(label + _BUTTON_PX, detail + _AMOUNT_PX)
    else:
        text = max(label, detail, min(label, detail) + _AMOUNT_PX)
    width = _WIDTH_STEP * math.ceil((text + _PADDING_PX) / _WIDTH_STEP)
    return max(_LEAST_WIDTH, min(_MOST_WIDTH, width))


def _wires(wires: Wires, flows: Mapping[Flow, int]) -> list[list[int]]:
    return [[flows[flow] for flow in carried] for carried in wires.values()]


def _amounts(amounts: list[Amount] | list[Amount | None]) -> list[_AmountJson | None]:
    return list(map(_amount, amounts))


@lru_cache(maxsize=4096)
def _amount(amount: Amount | None) -> _AmountJson | None:
    """JSON has no infinity, so the largest float stands for it."""
    if amount is None:
        return None
    value, text, share, basis, note = amount
    if isinstance(value, float):
        value = sys.float_info.max if math.isinf(value) else float(f"{value:.6g}")
    share = None if share is None else float(f"{share:.4g}")
    return _AmountJson(value, text or None, share, basis, note or None)


def _present(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value or type(value) in (int, float)}
