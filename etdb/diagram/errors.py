"""Give the nodes their error: against a reference, or else as a saved ranking of quantizers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from etdb.accuracy.compare.results import CAUSE, REAL_DATA, NodeResult, StepResult
from etdb.accuracy.messages import deciding
from etdb.diagram.nodes import (
    AT_LEAST,
    MODULE,
    OUTPUT,
    UNKNOWN,
    Amount,
    Diagram,
    DiagramNode,
    Measure,
)
from etdb.output.cells import Cells, rows_of
from etdb.overview import Overview
from etdb.queries.quantization.saved import saved_ranking
from etdb.store.labels import TOP_LEVEL
from etdb.store.rows import grouped
from etdb.text.numbers import percent, scientific

_ERROR, _HARM = "Relative error of the output", "Share of the quantization error"


def add_errors(overview: Overview, diagram: Diagram, operators: Mapping[int, DiagramNode]) -> None:
    """Use the comparison if it finds a difference or no ranking is saved. `operators` is by id."""
    compared = overview.accuracy()
    steps = [step for step in overview.results if step.target.method == diagram.name]
    ranking = overview.ask(saved_ranking, overview.model).frame
    rows = [] if ranking is None else rows_of(ranking[ranking["method"] == diagram.name])
    harms = [row for row in rows if row["harm_pct"] is not None]
    diverging = deciding(steps)
    step = diverging or next(iter(steps), None)
    if step and (diverging or not harms) and _add_comparison(diagram, step, operators):
        diagram.measures["error"] = Measure(f"{_ERROR}, against {overview.reference}")
    elif harms and diagram.stage:
        _add_harms(diagram, harms)
        diagram.measures["error"] = Measure(_HARM)
    else:
        why = f"no value inside {diagram.name} was compared; use `etdb run --intermediates`"
        diagram.measures["error"] = Measure(_ERROR, compared.missing or why)


def _add_comparison(
    diagram: Diagram, step: StepResult, operators: Mapping[int, DiagramNode]
) -> bool:
    """Return whether any compared value could be tied to a node."""
    blames = step.blames()
    modules = grouped((node.name, node) for node in diagram.root.walk() if node.kind == MODULE)
    for result in step.nodes:
        is_cause = blames.get(result) == CAUSE
        if result.output_error is None and not is_cause:
            continue
        for node in _nodes_of(result, is_cause, operators, modules):
            node.error = _error(result, step.mode == REAL_DATA)
            node.is_cause |= is_cause
    for group in reversed(list(diagram.root.walk())):
        inside = [child for child in group.children if child.error and child.kind != OUTPUT]
        if inside and group.error is None:
            worst = max(inside, key=_badness)
            group.error = worst.error
            if worst.error and not worst.children:
                note = f"the largest in it, at {worst.name}"
                group.error = worst.error._replace(note=note)
    return diagram.root.error is not None


def _nodes_of(
    result: NodeResult,
    is_cause: bool,
    operators: Mapping[int, DiagramNode],
    modules: Mapping[str, list[DiagramNode]],
) -> list[DiagramNode]:
    """Return the nodes that a result is about. That of a whole delegate call is about none."""
    target = result.target
    if target.operator_id is not None:
        return [operators[target.operator_id]] if target.operator_id in operators else []
    return modules.get(target.module, []) if target.kind == "module" or is_cause else []


def _error(result: NodeResult, is_exact: bool) -> Amount:
    error = result.output_error
    if error is None:
        return Amount(None, "unknown", None, UNKNOWN, f"it {result.verdict}, with no figure")
    note = f"it {result.verdict}" if result.is_compared else result.verdict
    if not math.isfinite(error):
        return Amount(math.inf, "NaN or infinite", note=note)
    if is_exact:
        return Amount(error, scientific(error), note=note)
    return Amount(error, f"≥ {scientific(error)}", None, AT_LEAST, f"{note}, by its statistics")


def _badness(node: DiagramNode) -> float:
    return -1 if node.error is None or node.error.value is None else node.error.value


def _add_harms(diagram: Diagram, rows: Sequence[Cells]) -> None:
    """Give each module the harm of the quantizers in it. Operators have none of their own."""
    totals: dict[str, float] = defaultdict(float)
    for row in rows:
        path = "" if row["module"] in (None, TOP_LEVEL) else row["module"]
        while path:
            totals[path] += row["harm_pct"]
            path = path.rpartition(".")[0]
        totals[""] += row["harm_pct"]
    causes = {row["module"] for row in rows if row["is_cause"]}
    for node in diagram.root.walk():
        modules = node.instances()
        paths = {each.module for each in modules if each.kind == MODULE or each.parent is None}
        if known := sorted(paths.intersection(totals)):
            harm = sum(totals[path] for path in known)
            whose = "of all the module's parts" if node.part else "in it"
            note = f"the share of the outputs' squared error that is due to the quantizers {whose}"
            node.error = Amount(harm, percent(harm), note=note)
            node.is_cause = node.kind == MODULE and node.name in causes
