"""Recognise the extra outputs that `etdb.tap` adds to a program.

A tapped program returns `{"outputs": ..., "etdb_taps": {name: tensor}}`. Lowering and saving keep
that structure, so its record and its .pte both say which outputs are taps.
"""

from contextlib import suppress
from typing import Any

from etdb.ingest.decoding.json_text import parse
from etdb.ingest.decoding.span import FormatError
from etdb.ingest.records.graph import Graph

KEYS = ["outputs", "etdb_taps"]
ROLE = "tap"  # The `output_role` of a tap.

_CLAMPS = ("relu", "relu6", "hardtanh", "clamp")
_ARITHMETIC = ("add", "sub", "mul", "div", "mm")


def count_taps(structure: str) -> int:
    """Count the taps, given the structure of a method's outputs as torch saves it."""
    if KEYS[1] in structure:
        with suppress(FormatError, LookupError, TypeError):  # Any other structure has none.
            saved: Any = parse(structure)
            if parse(saved[1]["context"]) == KEYS:
                return len(saved[1]["children_spec"][1]["children_spec"])
    return 0


def mark_saved_taps(graph: Graph, module_calls: Any) -> None:
    """Mark the taps of a saved graph, given its `module_call_graph`, if it has one."""
    with suppress(LookupError, TypeError):
        _mark(graph, count_taps(module_calls[0]["signature"]["out_spec"]))


def mark_live_taps(graph: Graph, structure: Any) -> None:
    """Mark the taps of a live graph, given the `TreeSpec` of its outputs, if it has one."""
    if structure is not None and structure.context == KEYS:
        _mark(graph, structure.child(1).num_leaves)


def _mark(graph: Graph, count: int) -> None:
    for output in graph.outputs[::-1][:count]:
        output.role = ROLE


def fuses(first: str, second: str) -> bool:
    """Return whether backends run operator `second` as a part of `first`, which feeds it."""
    one, two = (op.removeprefix("aten.").partition(".")[0] for op in (first, second))
    is_weighted = one.startswith("conv") or one in ("linear", "addmm")
    if "batch_norm" in two:
        return is_weighted
    takes_activation = is_weighted or "batch_norm" in one or one in _ARITHMETIC
    return takes_activation and two in _CLAMPS
