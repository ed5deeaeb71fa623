"""What a look over a whole fx graph tells: its stage, and the class that it was traced from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from torch import fx

from etdb.ingest.importers.live.metadata import modules_of, qualified
from etdb.ingest.importers.live.walker import is_emitted
from etdb.ingest.records import graph as stages
from etdb.ingest.records.graph import Graph

_WRAPPERS = ("GraphModule", "GraphModuleImpl", "<lambda>")


def _graph_modules(root: fx.GraphModule) -> Iterator[fx.GraphModule]:
    """The root, its branches, and the bodies of its delegates."""
    module: Any
    for module in root.modules():
        if isinstance(module, fx.GraphModule):
            yield module
        elif hasattr(module, "backend_id"):
            yield from _graph_modules(module.original_module.graph_module)


def stage_of(root: fx.GraphModule, graph: Graph) -> str:
    """`graph` is what the walker made of `root`."""
    if is_emitted(root):
        return "final"
    targets = {qualified(n.target) for module in _graph_modules(root) for n in module.graph.nodes}
    if any(target.endswith(".executorch_call_delegate") for target in targets):
        return "lowered"
    return stages.stage_of(graph, any(t.startswith("executorch.exir.dialects.") for t in targets))


def class_name(roots: Iterable[fx.GraphModule]) -> str | None:
    names = (name.rpartition(".")[2] for root in roots for name in _class_names(root))
    return next((name for name in names if name not in _WRAPPERS), None)


def _class_names(root: fx.GraphModule) -> Iterator[str]:
    for module in _graph_modules(root):
        for node in module.graph.nodes:
            yield from (outer.class_name for outer in modules_of(node, module) if not outer.path)
    yield type(root).__name__  # `symbolic_trace` names its result after what it traced.
