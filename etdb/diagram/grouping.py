"""Arrange a graph's operators in groups: modules, repeated blocks, and runs of a large group.

No edge leaves a group and comes back to it, so each group's children form an acyclic graph. A
module that would break this rule, such as a ReLU that is called twice, is split into parts.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from etdb.diagram.nodes import INPUT, MODULE, OUTPUT, REPEAT, RUN, DiagramNode
from etdb.store.folding import Folding
from etdb.store.rows import grouped
from etdb.values.operator_kinds import BOOKKEEPING

#: A block is folded if it has this many instances. Fewer read well one by one.
FOLD_FROM = 3
#: A group with more children is cut into runs, of at most half as many.
MOST_CHILDREN = 80

#: For each node, those beside it that it reads from.
Sources = Mapping[DiagramNode, Sequence[DiagramNode]]


class ModuleInfo(NamedTuple):
    path: str
    class_name: str
    call_count: int | None


class Grouping:
    def __init__(self, modules: Mapping[DiagramNode, Sequence[ModuleInfo]], folding: Folding):
        """`modules` gives those around each node, outermost first."""
        self._modules = modules
        self._folding = folding
        self._checks: set[DiagramNode] = set()

    def fill(self, scope: DiagramNode, nodes: Sequence[DiagramNode]) -> None:
        """Put the nodes of a method or a branch, in their order of execution, into `scope`."""
        parts: dict[str, list[DiagramNode]] = defaultdict(list)
        self._checks = _checks_among(nodes)
        self._fill(scope, _constants_last(nodes), 0, parts)
        for own in parts.values():
            for number, part in enumerate(own if len(own) > 1 else (), 1):
                part.part = number, len(own)

    def _fill(
        self,
        group: DiagramNode,
        nodes: list[DiagramNode],
        depth: int,
        parts: dict[str, list[DiagramNode]],
    ) -> None:
        inside = {
            node: modules[depth]
            for node in nodes
            if len(modules := self._modules.get(node, ())) > depth
        }
        if not inside and self._is_plain(nodes):
            _adopt(group, nodes)
            return
        sources = _sources_among(nodes)
        calls = _separate_calls(inside, sources)
        contents: dict[DiagramNode, list[DiagramNode]] = {}
        for members in _acyclic_parts(nodes, sources, calls.get):
            child = members[0]
            if module := inside.get(child):
                label = _label(module.path, group.module)
                child = DiagramNode(MODULE, module.path, label, module.class_name, module.path)
                parts[module.path].append(child)
                self._fill(child, members, depth + 1, parts)
            contents[child] = members
        children = list(contents)
        if not self._is_plain(children):
            children, sources = self._folded(group, children, _merged(contents, sources))
            children, sources = self._with_checks_gathered(group, children, sources)
            children = _within_limit(group, children, sources)
        _adopt(group, children)

    def _is_plain(self, children: list[DiagramNode]) -> bool:
        """Return whether they stay as they are: not too many, with no checks and no repeats."""
        is_few = len(children) <= MOST_CHILDREN
        return is_few and self._checks.isdisjoint(children) and not self._blocks(children)

    def _blocks(self, children: list[DiagramNode]) -> dict[DiagramNode, str]:
        """Return the folded path of each child that has enough instances beside it."""
        blocks = {c: self._folding.fold(c.name) for c in children if c.kind == MODULE}
        if len(blocks) < FOLD_FROM:
            return {}
        counts = Counter({child.name: block for child, block in blocks.items()}.values())
        return {child: block for child, block in blocks.items() if counts[block] >= FOLD_FROM}

    def _with_checks_gathered(
        self, group: DiagramNode, children: list[DiagramNode], sources: Sources
    ) -> tuple[list[DiagramNode], Sources]:
        """Put the checks on sizes in one run, last. They would crowd out what computes."""
        checks = [child for child in children if child in self._checks]
        run = DiagramNode(RUN, "(checks on sizes)", "checks on sizes", module=group.module)
        contents = {child: [child] for child in children if child not in self._checks}
        is_read = any(source in self._checks for child in contents for source in sources[child])
        if is_read or not contents or not FOLD_FROM <= len(checks) <= MOST_CHILDREN:
            return children, sources
        run.role = BOOKKEEPING
        _adopt(run, checks)
        return [*contents, run], _merged(contents | {run: checks}, sources)

    def _folded(
        self, group: DiagramNode, children: list[DiagramNode], sources: Sources
    ) -> tuple[list[DiagramNode], Sources]:
        """Gather the instances of each repeated block under one node."""
        if not (blocks := self._blocks(children)):
            return children, sources
        contents: dict[DiagramNode, list[DiagramNode]] = {}
        for members in _acyclic_parts(children, sources, blocks.get):
            count = len({member.name for member in members})
            if count < FOLD_FROM:
                contents |= {member: [member] for member in members}
                continue
            first = members[0]
            name, outer = blocks[first], f"{self._folding.fold(group.module)}."
            if name.startswith(outer):  # The blocks around it are not folded here.
                name = f"{group.module}.{name.removeprefix(outer)}"
            label = f"{_label(name, group.module)} \N{MULTIPLICATION SIGN}{count}"
            repeat = DiagramNode(REPEAT, name, label, first.op, group.module)
            present = set(members)
            inner = {each: [s for s in sources[each] if s in present] for each in members}
            _adopt(repeat, _within_limit(repeat, members, inner))
            contents[repeat] = members
        return list(contents), _merged(contents, sources)


def _label(path: str, outer: str) -> str:
    """Shorten a path to what follows the outer module's, unless that leaves only a number."""
    label = path.removeprefix(f"{outer}.")
    if label != path and (label.isdigit() or label == "*"):
        return f"{outer.rpartition('.')[2]}.{label}"
    return label


def _checks_among(nodes: Sequence[DiagramNode]) -> set[DiagramNode]:
    """Return the asserts, and the arithmetic on sizes that only they read."""
    if all(node.role != BOOKKEEPING for node in nodes):
        return set()
    needed: set[DiagramNode] = set()
    for node in reversed(nodes):
        if node.role != BOOKKEEPING or node in needed:
            needed.add(node)
            needed.update(flow.node for flow in node.inputs)
    return set(nodes) - needed


def _adopt(group: DiagramNode, children: list[DiagramNode]) -> None:
    group.children = children
    for child in children:
        child.parent = group


def _sources_among(nodes: Sequence[DiagramNode]) -> Sources:
    present = set(nodes)
    return {node: [flow.node for flow in node.inputs if flow.node in present] for node in nodes}


def _merged(contents: Mapping[DiagramNode, Iterable[DiagramNode]], sources: Sources) -> Sources:
    """Return the sources of groups, from those of their members."""
    holder = {member: group for group, members in contents.items() for member in members}
    found = {}
    for group, members in contents.items():
        own = dict.fromkeys(holder[source] for member in members for source in sources[member])
        found[group] = [source for source in own if source is not group]
    return found


def _constants_last(nodes: Sequence[DiagramNode]) -> list[DiagramNode]:
    """Move what depends on no input to just before its first reader.

    Export dequantizes all the weights first, far from the layers that they belong to. An output
    likewise moves up, to just after what it returns.
    """
    position = {node: index for index, node in enumerate(nodes)}
    constants: set[DiagramNode] = set()
    for node in nodes:
        if node.kind != INPUT and constants.issuperset([f.node for f in node.inputs]):
            constants.add(node)
    place = dict(position)
    needed_at: dict[DiagramNode, int] = {}
    for node in reversed(nodes):
        if node in constants:
            place[node] = needed_at.get(node, position[node])
        for flow in node.inputs if node.kind != OUTPUT else ():
            needed_at[flow.node] = min(needed_at.get(flow.node, place[node]), place[node])
    for node in nodes:
        if node.kind == OUTPUT and node.module and node.inputs:
            place[node] = place[node.inputs[0].node]
    return sorted(nodes, key=place.__getitem__)


def _separate_calls(
    inside: Mapping[DiagramNode, ModuleInfo], sources: Sources
) -> dict[DiagramNode, Hashable]:
    """Give each node a key for its module's call, as far as the edges tell the calls apart.

    Two calls side by side in one box would seem to join two paths that never meet.
    """
    keys: dict[DiagramNode, Hashable] = dict(inside)
    for module, members in grouped((m, node) for node, m in inside.items()).items():
        if (module.call_count or 1) > 1:
            pieces = _connected(members, sources)
            if len(set(pieces.values())) <= (module.call_count or 1):
                keys |= pieces
    return keys


def _connected(nodes: Sequence[DiagramNode], sources: Sources) -> dict[DiagramNode, DiagramNode]:
    """Map each node to the first of those that it is joined to, by edges among `nodes`."""
    neighbours: dict[DiagramNode, list[DiagramNode]] = {node: [] for node in nodes}
    for node in nodes:
        for source in sources[node]:
            if source in neighbours:
                neighbours[node].append(source)
                neighbours[source].append(node)
    first: dict[DiagramNode, DiagramNode] = {}
    for start in nodes:
        pending = [start]
        while pending:
            if (node := pending.pop()) not in first:
                first[node] = start
                pending += neighbours[node]
    return first


def _acyclic_parts(
    nodes: Sequence[DiagramNode], sources: Sources, key: Callable[[DiagramNode], Hashable]
) -> list[list[DiagramNode]]:
    """Gather nodes of one key, beginning a new part wherever the last would close a cycle.

    A node whose key is None stays alone. The nodes come in topological order, as do the parts.
    """
    parts: list[list[DiagramNode]] = []
    readers: list[set[int]] = []
    part_of: dict[DiagramNode, int] = {}
    latest: dict[Hashable, int] = {}
    is_in_order = True
    for node in nodes:
        own = key(node)
        part = latest.get(own)
        feeding = [part_of[source] for source in sources[node]]
        if part is None or _closes_cycle(readers, part, feeding):
            part = len(parts)
            parts.append([])
            readers.append(set())
        if own is not None:
            latest[own] = part
        parts[part].append(node)
        part_of[node] = part
        for source in feeding:
            if source != part:
                readers[source].add(part)
                is_in_order &= source < part
    return parts if is_in_order else [parts[part] for part in _topological(readers)]


def _closes_cycle(readers: Sequence[set[int]], part: int, feeding: list[int]) -> bool:
    """Return whether one of the parts that would feed `part` already depends on it."""
    if not readers[part]:
        return False
    return _reaches(readers, part, {each for each in feeding if part not in readers[each]})


def _reaches(readers: Sequence[set[int]], start: int, targets: set[int]) -> bool:
    pending, seen = [start] if targets - {start} else [], {start}
    while pending:
        following = readers[pending.pop()] - seen
        if following & targets:
            return True
        seen |= following
        pending += following
    return False


def _topological(readers: Sequence[set[int]]) -> list[int]:
    """Order the parts so that each follows its sources, and otherwise as they are."""
    waiting = Counter(reader for own in readers for reader in own)
    ready = [part for part in range(len(readers)) if not waiting[part]]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for reader in readers[order[-1]]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    return order


def _within_limit(
    group: DiagramNode, children: list[DiagramNode], sources: Sources
) -> list[DiagramNode]:
    while len(children) > MOST_CHILDREN:
        children, sources = _in_runs(group, children, sources)
    return children


def _in_runs(
    group: DiagramNode, children: list[DiagramNode], sources: Sources
) -> tuple[list[DiagramNode], Sources]:
    """Cut the children into runs, where the fewest of their results are still needed."""
    position = {child: index for index, child in enumerate(children)}
    last_read = {source: position[child] for child in children for source in sources[child]}
    changes = [0] * (len(children) + 1)
    for source, last in last_read.items():
        changes[position[source] + 1] += 1
        changes[last + 1] -= 1
    crossing = list(accumulate(changes))
    contents: dict[DiagramNode, list[DiagramNode]] = {}
    start, longest = 0, MOST_CHILDREN // 2
    while start < len(children):
        end = len(children)
        if end - start > longest:
            ends = range(min(start + longest, end - 2), start + longest // 2, -1)
            end = min(ends, key=crossing.__getitem__)
        contents[_run(group, children[start:end])] = children[start:end]
        start = end
    return list(contents), _merged(contents, sources)


def _run(group: DiagramNode, members: list[DiagramNode]) -> DiagramNode:
    first, last = members[0], members[-1]
    while first.kind == RUN and not first.role:
        first, last = first.children[0], last.children[-1]
    run = DiagramNode(RUN, f"{first.name} … {last.name}", f"{first.label} … {last.label}")
    run.module = group.module
    _adopt(run, members)
    return run
