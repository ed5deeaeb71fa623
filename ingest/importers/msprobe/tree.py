"""Parse msprobe's node names, and build the call tree from construct.json as msprobe does."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, groupby

from etdb.ingest.decoding.span import FormatError
from etdb.ingest.records.graph import check_module_depth, module_path
from etdb.ingest.records.recording import ROOT_NAME, RecordedNode
from etdb.values.snapshots import CallNode

_MODULE = re.compile(r"(?:Module|Cell)\.(?:(.*)\.)?([^.]+)\.(forward|backward)\.\d{1,18}")
_GRADIENTS = re.compile(r"(?:Module|Cell)\.(?:(.*)\.)?([^.]+)\.parameters_grad(?:\.\d+)?")
_API = re.compile(r"(.+)\.\d+\.(forward|backward)")
_DIRECTION = re.compile(r"\.(forward|backward|parameters_grad)(\.\d+)?$")


def node_named(name: str) -> RecordedNode:
    if found := _MODULE.fullmatch(name):
        kind, (module, op, direction) = "module", found.groups("")
    elif found := _GRADIENTS.fullmatch(name):
        kind, (module, op), direction = "gradients", found.groups(""), "backward"
    else:
        found = _API.fullmatch(name)
        kind, module, (op, direction) = "operator", "", found.groups() if found else (name, "")
    return RecordedNode(name, kind, None, [], module_path(module), op, direction == "backward")


def name_in_pass(name: str, direction: str) -> str:
    """Return the name of the same call in the forward or backward pass."""
    found = _DIRECTION.search(name)
    return f"{name[: found.start(1)]}{direction}{name[found.end(1) :]}" if found else name


def build_tree(
    nodes: Mapping[str, CallNode], parents: Mapping[str, str | None], completed: Sequence[str]
) -> tuple[CallNode, list[CallNode]]:
    """Nest `nodes`, given in sibling order. Return the root, and the rest as they completed."""
    root = RecordedNode(ROOT_NAME, "root")
    last_backward = _last_backward_calls(nodes.values())
    for node in nodes.values():
        if node.kind == "gradients":
            parent = last_backward.get((node.module, node.op))
        else:
            parent = _parent_of(node, nodes, parents)
        if parent is not None and parent.kind != "module":
            raise FormatError(f"the parent of {node.name} is {parent.name}, which is no module")
        _attach(parent or root, node)
    _check_depth(root)
    _group_operators(root)
    ordered = _in_order_of_completion(root, completed)
    if lost := nodes.keys() - {node.name for node in ordered}:
        raise FormatError(f"the parents of {min(lost)} form a cycle")
    return root, ordered


def _check_depth(root: CallNode) -> None:
    level, depth = [root], 0
    while level := [child for node in level for child in node.children if child.kind == "module"]:
        check_module_depth(depth := depth + 1)


def _attach(parent: CallNode, child: CallNode) -> None:
    child.parent = parent
    parent.children.append(child)
    if child.kind == "operator":
        child.module = parent.module


def _last_backward_calls(nodes: Iterable[CallNode]) -> dict[tuple[str, str | None], CallNode]:
    calls = [node for node in nodes if node.kind == "module" and node.is_backward]
    calls.sort(key=lambda node: int(node.name.rpartition(".")[2]))
    return {(node.module, node.op): node for node in calls}


def _parent_of(
    node: CallNode, nodes: Mapping[str, CallNode], parents: Mapping[str, str | None]
) -> CallNode | None:
    """Return a node's parent. Backward hooks do not nest, so the forward pass corrects them."""
    stated = nodes.get(parents.get(node.name) or "")
    if not node.is_backward:
        return stated
    if stated and (node.kind != "module" or stated.module == node.module.rpartition(".")[0]):
        return stated
    forward_parent = parents.get(name_in_pass(node.name, "forward"))
    return nodes.get(name_in_pass(forward_parent or "", "backward"), stated)


def _group_operators(root: CallNode) -> None:
    children, root.children = root.children, []
    numbers = count()
    for is_operator, group in groupby(children, lambda node: node.kind == "operator"):
        members = list(group)
        parent = root
        if is_operator and len(members) > 1:
            parent = RecordedNode(f"Apis_Between_Modules.{next(numbers)}", "collection")
            parent.is_backward = all(member.is_backward for member in members)
            _attach(root, parent)
        for member in members:
            _attach(parent, member)


def _in_order_of_completion(root: CallNode, completed: Sequence[str]) -> list[CallNode]:
    """Sort the nodes as recorded, but with each parent, recorded or not, after its children."""
    walk, pending = [], list(root.children)
    while pending:
        walk.append(pending.pop())
        pending += walk[-1].children
    walk.reverse()  # Children now come before their parent, and the sort is stable.
    recorded = {name: position for position, name in enumerate(completed)}
    ends: dict[CallNode, int] = {}
    end = -1
    for node in walk:
        if node.children:
            end = max(recorded.get(node.name, -1), *map(ends.__getitem__, node.children))
        else:
            end = recorded.get(node.name, end)
        ends[node] = end
    return sorted(walk, key=ends.__getitem__)
