"""Which step of the export a graph is from, going by its operators."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from etdb.ingest.records.graph import Graph
from etdb.options import DELEGATE_CALL

_QUANTIZING = re.compile(r"\.(de)?quantize(_|\.|$)")


def stage_of(graph: Graph, is_edge: bool) -> str:
    """`is_edge` says that the graph is in the edge dialect, which its records do not show."""
    ops = set(_ops(graph))
    if is_edge:
        return "lowered" if DELEGATE_CALL in ops else "edge"
    return "quantized" if is_quantized(ops) else "aten"


def is_quantized(ops: Iterable[str]) -> bool:
    return any(map(_QUANTIZING.search, ops))


def _ops(graph: Graph) -> Iterator[str]:
    for node in graph.nodes:
        yield node.op
        for subgraph in node.subgraphs:
            yield from _ops(subgraph)
