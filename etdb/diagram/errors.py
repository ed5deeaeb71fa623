"""Give the nodes their error: against a reference, or else as a saved ranking of quantizers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from etdb.accuracy.compare.results import AGREES, CAUSE, DIFFERS, REAL_DATA, StepResult, ValueResult
from etdb.accuracy.messages import deciding
from etdb.diagram.nodes import AT_LEAST, METHOD, MODULE, Amount, Diagram, DiagramNode, Measure
from etdb.output.cells import Cells, rows_of
from etdb.overview import Overview
from etdb.queries.choice import among
from etdb.queries.quantization.saved import saved_ranking
from etdb.store import schema as s
from etdb.store.labels import TOP_LEVEL
from etdb.store.rows import grouped
from etdb.text.numbers import percent, scientific
from etdb.values.module_paths import enclosing

_ERROR, _HARM = "Relative error of the output", "Share of the quantization error"


def add_errors(overview: Overview, diagram: Diagram, nodes: Mapping[int, DiagramNode]) -> None:
    """Use the comparison if it finds a difference or no ranking is saved.

    `nodes` are operators by id or, with no graph, instructions by position.
    """
    compared = overview.accuracy()
    steps = [step for step in overview.results if step.target.method == diagram.name]
    ranking = overview.ask(saved_ranking, overview.model).frame
    rows = [] if ranking is None else rows_of(ranking[ranking["method"] == diagram.name])
    harms = [row for row in rows if row["harm_pct"] is not None]
    diverging = deciding(steps)
    step = diverging or (None if harms else next(iter(steps), None))
    if step and _add_comparison(overview.connection, diagram, step, nodes):
        call = f" in iteration {step.target.iteration}" * (len(steps) > 1)
        diagram.measures["error"] = Measure(f"{_ERROR}{call}, against {overview.reference}")
    elif harms and diagram.stage:
        _add_harms(diagram, harms)
        diagram.measures["error"] = Measure(_HARM)
    else:
        why = f"no value inside {diagram.name} was compared; use `etdb run --intermediates`"
        diagram.measures["error"] = Measure(_ERROR, compared.missing or why)


def _add_comparison(
    connection: sa.Connection, diagram: Diagram, step: StepResult, nodes: Mapping[int, DiagramNode]
) -> bool:
    """Give each node the largest error of its outputs, or in it. Return whether any has one."""
    producers = _producers(connection, step, nodes, has_graph=diagram.stage is not None)
    modules = grouped(
        (node.module, node) for node in diagram.root.walk() if node.kind in (METHOD, MODULE)
    )
    blames = step.blames()
    for result in step.nodes:
        target = result.target
        whole = modules.get(target.module, [])
        own = nodes.get(target.operator_id) if target.operator_id and diagram.stage else None
        for value in result.outputs:
            producer = own or producers.get(value.target.tensor_id)
            for node in whole if target.kind == "module" else filter(None, [producer]):
                error = _error(value, step.mode == REAL_DATA)
                if error and _badness(error) >= _badness(node.error):
                    node.error = error
        if blames.get(result) == CAUSE:
            first = next((producers.get(value.target.tensor_id) for value in result.outputs), None)
            for node in [own] if own else whole if target.module else filter(None, [first]):
                node.is_cause = True
    origins: dict[DiagramNode, str] = {}
    for group in reversed(list(diagram.root.walk())):
        worst = max(group.children, key=lambda child: _badness(child.error), default=None)
        if worst and worst.error and group.error is None:
            origins[group] = origins.get(worst, worst.name)
            group.error = worst.error._replace(note=f"the largest in it, at {origins[group]}")
    return diagram.root.error is not None


def _producers(
    connection: sa.Connection, step: StepResult, nodes: Mapping[int, DiagramNode], has_graph: bool
) -> dict[int | None, DiagramNode]:
    """Return the node that computed each tensor that the device logged, by the tensor's id."""
    c = s.logged_value.c
    ids = {
        v.target.tensor_id for result in step.nodes for v in result.outputs if v.target.tensor_id
    }
    query = sa.select(c.tensor_id, c.operator_id if has_graph else c.instruction_position)
    rows = connection.execute(query.where(among(c.tensor_id, ids)))
    return {tensor_id: nodes[key] for tensor_id, key in rows if key in nodes}


def _error(value: ValueResult, is_exact: bool) -> Amount | None:
    if value.error is None:
        return None
    note = f"its output {value.verdict}" if value.verdict in (AGREES, DIFFERS) else value.verdict
    if not math.isfinite(value.error):
        return Amount(math.inf, "NaN or infinite", note=note)
    if is_exact:
        return Amount(value.error, scientific(value.error), note=note)
    return Amount(value.error, f"≥ {scientific(value.error)}", None, AT_LEAST, note)


def _badness(error: Amount | None) -> float:
    return -1 if error is None or error.value is None else error.value


def _add_harms(diagram: Diagram, rows: Sequence[Cells]) -> None:
    """Give each module the harm of the quantizers in it. Operators have none of their own."""
    totals: dict[str, float] = defaultdict(float)
    for row in rows:
        path = "" if row["module"] in (None, TOP_LEVEL) else row["module"]
        for module in ("", *enclosing(path)):
            totals[module] += row["harm_pct"]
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
