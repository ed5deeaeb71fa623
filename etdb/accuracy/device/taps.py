"""Use the extra outputs that `etdb.tap` gives a program, and say how to get them."""

import json
from collections.abc import Sequence

from etdb.accuracy.device.flow import without_conversions
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.ingest.records import kernels
from etdb.ingest.records.taps import ROLE, fuses
from etdb.store.labels import common_module
from etdb.store.rows import Row

_MAX_PATTERNS = 6
_COPIES = ("clone", "alias")


def tap_outputs(graph: StoredGraph) -> list[Row]:
    return [row for row in graph.top_level("output") if row.output_role == ROLE]


def model_outputs(graph: StoredGraph) -> list[Row]:
    """Return the outputs that the model has without taps, among them the buffers it updates."""
    return [row for row in graph.top_level("output") if row.output_role != ROLE]


def copied_inputs(graph: StoredGraph) -> dict[int, int]:
    """Map the id of each tap that copies one of the model's inputs to the id of that input."""
    found = {}
    for row in (row for row in tap_outputs(graph) if row.returned_id):
        value = graph.values[row.returned_id]
        while value.operator_id and _is_copy(graph.operators[value.operator_id]):
            value = graph.values[graph.reads[value.operator_id][0]]
        if value.kind == "input":
            found[row.returned_id] = value.id
    return found


def as_one_layer(operators: Sequence[Row]) -> tuple[Sequence[Row], Sequence[Row]]:
    """Split operators into a layer's own, and the batch norm and activation fused with them.

    `etdb.tap` never separates these, nor a layer from a copy such as an inactive dropout.
    """
    operators = without_conversions(operators)
    own = [op for op in operators if not _is_copy(op)] or list(operators)
    fused: list[Row] = []
    while len(own) > 1 and fuses(own[-2].op, own[-1].op):
        fused.insert(0, own.pop())
    return own, fused


def _is_copy(operator: Row) -> bool:
    return kernels.op_family(operator.op) in _COPIES


def tap_call(operators: Sequence[Row]) -> str | None:
    """Return the call that taps the operators' modules, or None if that would not divide them."""
    own, _ = as_one_layer(operators)
    if len({op.module for op in own}) < 2:
        return None
    patterns = [path for path in dict.fromkeys(op.module for op in own) if path]
    if len(patterns) > _MAX_PATTERNS:
        patterns = _as_patterns(patterns)
    return f"etdb.tap(program, modules={json.dumps(patterns, ensure_ascii=False)})"


def _as_patterns(paths: Sequence[str]) -> list[str]:
    """Cover many modules with a pattern for each child of their common parent, or else with one."""
    parent = common_module(paths)
    prefix = f"{parent}." if parent else ""
    children = (path.removeprefix(prefix).partition(".") for path in paths if path != parent)
    patterns = list(dict.fromkeys(f"{prefix}{name}{dot and '.*'}" for name, dot, _ in children))
    patterns = [each for each in patterns if f"{each}.*" not in patterns]
    return patterns if len(patterns) <= _MAX_PATTERNS else [f"{prefix}*"]
