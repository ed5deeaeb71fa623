"""Name an fx node's results after the `getitem` nodes that read them, as saved graphs do."""

import operator
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from etdb.ingest.importers.live.metadata import (
    UNKNOWN,
    example_of,
    is_sequence,
    qualified,
    schema_of,
    value_of,
)
from etdb.ingest.records.graph import Value

_PLANNING = ("executorch.exir.memory.alloc", "executorch.exir.memory.free")


def is_planning(node: object) -> bool:
    """Return whether memory planning added this node, which is then not an operator."""
    return isinstance(node, fx.Node) and qualified(node.target) in _PLANNING


@dataclass
class Results:
    values: list[Value] = field(default_factory=list)
    getitem_count: int = 0
    #: The nodes that only stand for a result, each with that result's name.
    aliases: dict[fx.Node, str] = field(default_factory=dict)


def results_of(node: fx.Node) -> Results:
    results = Results()
    example, schema = example_of(node), schema_of(node)
    readers = list(node.users)
    if schema is not None and not schema.returns:
        # An out variant that returns nothing is read through the memory that it fills.
        filled = [given for given in node.all_input_nodes if is_planning(given)]
        if not filled:
            return results
        results.aliases = dict.fromkeys(filled, node.name)
        readers = [user for memory in filled for user in memory.users if user is not node]
    elif example is None and not readers:
        return results
    if example is UNKNOWN and _returns_several(node):
        count = max(_getitems(readers) or {}, default=-1) + 1
        example = [UNKNOWN] * max(count, len(schema.returns) if schema is not None else 1)
    _add(results, node.name, example, readers)
    return results


def _returns_several(node: fx.Node) -> bool:
    if (schema := schema_of(node)) is None:
        return isinstance(node.target, torch._ops.HigherOrderOperator)
    return len(schema.returns) > 1 or isinstance(schema.returns[0].type, torch.ListType)


def _getitems(readers: Iterable[fx.Node]) -> dict[int, list[fx.Node]] | None:
    """Return the `getitem` nodes by index, or None if another node reads the whole sequence."""
    found = defaultdict(list)
    for reader in readers:
        if is_planning(reader):
            continue
        index = reader.args[1] if reader.target is operator.getitem else None
        if not isinstance(index, int) or index < 0:
            return None
        found[index].append(reader)
    return found


def _add(results: Results, name: str, example: Any, readers: list[fx.Node]) -> None:
    getitems = _getitems(readers) if is_sequence(example) else None
    if getitems is None:
        results.values.append(value_of(name, "result", example))
        return
    for index, item in enumerate(example):
        unused = f"{name}_unused_{index}"
        users = getitems.get(index, [])
        item_name = users[0].name if users else unused
        results.aliases |= dict.fromkeys(users, item_name)
        # Reading a saved graph back makes a getitem even for a result that never had one.
        results.getitem_count += sum(getitem.name != unused for getitem in users)
        _add(results, item_name, item, [user for getitem in users for user in getitem.users])
