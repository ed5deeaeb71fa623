"""List a graph as tables, with the column headings of ExecuTorch's earlier debugger."""

from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError, UsageError
from etdb.notes import note
from etdb.options import require_choice
from etdb.queries.choice import shown_stages
from etdb.queries.graph import GRAPH_TABLES
from etdb.queries.graph.census import stage_counts
from etdb.queries.graph.stage_index import Element, StageIndex, keys
from etdb.queries.graph.timings import OperatorTimings
from etdb.store import names
from etdb.store.rows import Row, grouped
from etdb.text.arguments import option
from etdb.timing.instances import MODULE_CALL, MODULE_TOTAL, OP_CALL
from etdb.timing.phases import DECODE, PREFILL
from etdb.values.frames import frame
from etdb.values.precisions import is_mixed

Rows = Iterator[tuple[Any, ...]]

_OP = "Op (Module if annotated)"
#: The last column of the operators table, in a graph that has more than one precision.
_PRECISION = "Precision"
_CALL_STATISTICS = ("mean", "min", "p10", "p90", "max")
_ITERATION_STATISTICS = ("coldstart", *_CALL_STATISTICS)
_COUNTS = {"Input Count": int, "Output Count": int}
_NODES = {"Input Nodes": object, "Output Nodes": object}
_COLUMNS: dict[str, dict[str, type]] = {
    "operators": {"Parent Group": str, _OP: str, "Name": str, **_COUNTS, "Output Shapes": object}
    | _NODES,
    "values": {"Parent Graph": str, "Dtype": str, "Name": str, "Value (Shape if Tensor)": object}
    | _COUNTS
    | _NODES,
    "graphs": {"Parent Graph": str, "Name": str}
    | dict.fromkeys(("Element Count", "Graph Count", "Operator Count", "Constant Count"), int),
    "summary": {_OP: str, "Instance Count": int},
}
_VERBOSE_ONLY = (
    "Parent Group",
    "Parent Graph",
    *_COUNTS,
    "Output Shapes",
    "Element Count",
    "Constant Count",
)


def graph(
    connection: sa.Connection,
    name: str | None,
    table: str,
    stage: str | None,
    method: str | None,
    verbose: bool,
    phase: str | None = None,
) -> pd.DataFrame:
    require_choice("table", table, GRAPH_TABLES)
    if table == "stages" and stage is not None:
        raise UsageError(f"the stages table shows every stage, so it takes no {option('stage')}")
    is_timed = table == "summary" or (table == "operators" and verbose)
    if phase is not None and not is_timed:
        raise UsageError(
            f"{option('phase')} chooses the times, which need {option('verbose', True)} "
            f"or {option('table', 'summary')}"
        )
    model, _ = names.find(connection, name)
    stages = shown_stages(connection, name, method, stage)
    if table == "stages":
        if stages[0].iteration_id is not None:
            raise NoDataError("the stages table needs an export, and this run holds recorded calls")
        found = stage_counts(connection, model, method)
    else:
        timings = OperatorTimings(connection, name, method, stages, phase) if is_timed else None
        found = _table(connection, table, stages, timings)
        if timings and timings.phases:
            found["Phase"] = found["Method"].map(timings.phases).astype(found["Method"].dtype)
            if phase is None and DECODE in timings.phases.values():
                note(f"times are of one decode step; {option('phase', PREFILL)} gives a prefill's")
        if not verbose:
            found = found.drop(columns=[column for column in _VERBOSE_ONLY if column in found])
    return found if len(stages) > 1 else found.drop(columns="Method")


def _table(
    connection: sa.Connection, table: str, stages: list[Row], timings: OperatorTimings | None
) -> pd.DataFrame:
    columns: dict[str, type] = {"Method": str, **_COLUMNS[table]}
    if timings:
        columns |= timings.columns(
            _CALL_STATISTICS if table == "summary" else _ITERATION_STATISTICS
        )
    if table == "operators":
        columns[_PRECISION] = str
    cells: list[tuple[Any, ...]] = []
    for stage in stages:
        index = StageIndex(connection, stage)
        if table == "operators":
            rows = _operators(index, timings)
        elif timings:
            rows = _summary(index, timings)
        else:
            rows = _values(index) if table == "values" else _graphs(index)
        cells += ((stage.method_name, *row) for row in rows)
    found = frame(cells, columns)
    if timings:  # The tables' headings are fixed, so this goes beside them.
        found.attrs["resolution"] = found.pop(f"Resolution ({timings.unit})").dropna().to_dict()
    if _PRECISION in found and not is_mixed(found[_PRECISION]):
        del found[_PRECISION]
    return found


def _label(element: Element) -> str:
    return f"[Sub Module] {element.op}".rstrip() if element.kind == "module" else element.op


def _parent(element: Element) -> str | None:
    return element.parent.name if element.parent else None


def _in_order(index: StageIndex) -> Iterator[Element]:
    """Yield the operators in order, with each module just before its first operator."""
    if index.stage.iteration_id is not None:  # A recorded module need hold no operator.
        pending = [next(iter(index.graphs.values()))]
        while pending:
            element = pending.pop()
            pending += reversed(element.elements)
            if element.kind in ("module", "operator"):
                yield element
        return
    seen: set[Element | None] = set()
    operators = list(index.operators.values())
    for operator, following in zip_longest(operators, operators[1:]):
        if operator.parent not in seen and not _is_hoisted(operator, following):
            opened = [graph for graph in operator.ancestors() if graph not in seen]
            seen.update(opened)
            yield from (graph for graph in reversed(opened) if graph.kind == "module")
        yield operator


def _is_hoisted(operator: Element, following: Element | None) -> bool:
    """Return whether this dequantizes a weight ahead of its module, as export puts those first."""
    return (
        ".dequantize_" in operator.op
        and all(source.kind != "operator" for source in operator.inputs)
        and following is not None
        and following.parent is not operator.parent
    )


def _operators(index: StageIndex, timings: OperatorTimings | None) -> Rows:
    uses = Counter(module.path for module in index.graphs.values() if module.kind == "module")
    for element in _in_order(index):
        shapes = [None if held.shape is None else list(held.shape) for held in element.contents]
        times: list[float | None] = []
        if timings:
            if element.kind == "operator":
                row = timings.of_operator(element.id)
            elif uses[element.path] == 1:
                row = timings.named(MODULE_TOTAL, index.stage.method_name, element.path)
            else:  # Its total covers all the branches that call it.
                row = None
            times = timings.cells(row, _ITERATION_STATISTICS, [element])
        yield (
            _parent(element),
            _label(element),
            element.name if element.kind == "module" else element.key,
            len(element.inputs),
            len(element.consumers),
            shapes if element.kind == "operator" or shapes else None,
            keys(element.inputs),
            keys(element.consumers),
            *times,
            element.precision,
        )


def _values(index: StageIndex) -> Rows:
    for value in index.values.values():
        dtype, shape, literal = value.contents[0]
        yield (
            _parent(value),
            dtype,
            value.key,
            literal if shape is None else list(shape),
            len(value.inputs),
            len(value.consumers),
            keys(value.inputs),
            keys(value.consumers),
        )


def _graphs(index: StageIndex) -> Rows:
    for group in index.graphs.values():
        size = len(group.elements)
        graphs = sum(index.graphs.get(element.id) is element for element in group.elements)
        operators = sum(element.kind == "operator" for element in group.elements)
        yield _parent(group), group.name, size, graphs, operators, size - graphs - operators


def _summary(index: StageIndex, timings: OperatorTimings) -> Rows:
    modules = {graph.path: graph for graph in index.graphs.values() if graph.kind == "module"}
    instances = [*index.operators.values(), *modules.values()]
    alike = grouped(((_label(each), each.kind, each.op), each) for each in instances)
    partly_timed = []
    for (label, kind, op), own in sorted(alike.items(), key=lambda item: item[0][0]):
        count = len(own)
        grouped_by = MODULE_CALL if kind == "module" else OP_CALL
        row = timings.named(grouped_by, index.stage.method_name, op)
        if row is not None and row.instance_count < count:
            partly_timed.append(f"{label} ({row.instance_count:,} of {count:,})")
        yield label, count, *timings.cells(row, _CALL_STATISTICS, own)
    if partly_timed:
        note(f"only some instances are timed, and pooled, of {names.listed(partly_timed)}")
