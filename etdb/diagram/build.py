"""Build the diagram of each of a model's methods."""

import pandas as pd

from etdb.diagram import placement
from etdb.diagram.errors import add_errors
from etdb.diagram.findings import add_findings
from etdb.diagram.from_graph import StageNodes
from etdb.diagram.from_program import ProgramNodes
from etdb.diagram.nodes import Diagram, Measure
from etdb.diagram.sizes import FileBytes
from etdb.diagram.times import add_times
from etdb.errors import NoDataError
from etdb.findings.answer import findings as find
from etdb.notes import collect_notes
from etdb.overview import Overview
from etdb.queries.catalog.builds import read_methods
from etdb.queries.choice import chosen_stages, stages_of
from etdb.queries.delegation.placement import Placement
from etdb.store import names
from etdb.store.ranges import read_ranges
from etdb.store.rows import Row
from etdb.store.sharing import shared, sharing
from etdb.values.stages import TOSA_STAGE

_NOT_LOWERED = "this graph is from before lowering; load the ETRecord"


def diagrams(overview: Overview, findings: pd.DataFrame | None = None) -> list[Diagram]:
    """Return a diagram of each method that has a graph or instructions, timed ones first.

    Pass the answer of `findings` if it is at hand. Each diagram carries its own notes.
    """
    with collect_notes(), sharing():
        found = _diagrams(overview)
        if not found:
            raise NoDataError(
                f"model {overview.model!r} has no graph; load its ETRecord, its .pt2 or its .pte"
            )
        findings = find(overview) if findings is None else findings
    file_bytes = FileBytes(shared(read_ranges, overview.connection, overview.model_id))
    for diagram in found:
        file_bytes.add_to(diagram)
        add_findings(diagram, findings, overview.folding)
    return sorted(found, key=lambda d: (not d.timings, d.name != "forward", d.name))


def _diagrams(overview: Overview) -> list[Diagram]:
    connection = overview.connection
    model, _ = names.find(connection, overview.model)
    stages = stages_of(connection, model, None)
    chosen = {}
    if any(not stage.name.startswith(TOSA_STAGE) for stage in stages):
        chosen = {row.method_name: row for row in chosen_stages(connection, model, None, None)}
    methods = {
        row.method: shared(Placement, connection, row)
        for row in read_methods(connection, [model.id])
    }
    found = []
    for name in {*chosen, *methods}:
        stage, method = chosen.get(name), methods.get(name)
        if stage:
            found.append(_of_stage(overview, stage, method if stage.is_linked else None))
        elif method and method.has_program and (method.kernels or method.delegates):
            found.append(_of_program(overview, method))
    return found


def _of_stage(overview: Overview, stage: Row, method: Placement | None) -> Diagram:
    nodes = StageNodes(overview.connection, stage, overview.folding)
    diagram = _empty(stage.method_name, stage.name, nodes)
    if stage.note:
        diagram.notes.append(stage.note)
    if method:
        placement.place_operators(overview.connection, diagram, method, nodes.operators)
    else:
        diagram.measures["backend"] = Measure("Backend", _NOT_LOWERED)
    placement.add_up(diagram.root)
    if not diagram.root.precisions:
        diagram.measures["precision"] = Measure("Precision", "the graph gives no dtypes")
    add_times(overview.connection, overview.name, diagram, nodes)
    add_errors(overview, diagram, nodes.operators)
    return diagram


def _of_program(overview: Overview, method: Placement) -> Diagram:
    nodes = ProgramNodes(overview.connection, method)
    diagram = _empty(method.name, None, nodes)
    diagram.warnings.append(
        f"{method.name} has no graph, so these are its program's instructions and the tensors "
        "between them; load its ETRecord for modules, source lines and what is in each delegate"
    )
    if nodes.has_jumps:
        diagram.warnings.append(
            "its branches and loops are jumps, which are not drawn: an edge shows what an "
            "instruction may read on the first pass"
        )
    placement.place_instructions(overview.connection, diagram, method, nodes.instructions)
    placement.add_up(diagram.root)
    diagram.measures["precision"] = Measure("Precision", "no graph is loaded; load the ETRecord")
    add_times(overview.connection, overview.name, diagram, nodes.instructions)
    add_errors(overview, diagram, nodes.instructions)
    return diagram


def _empty(name: str, stage: str | None, nodes: StageNodes | ProgramNodes) -> Diagram:
    measures = {"backend": Measure("Backend"), "precision": Measure("Precision")}
    return Diagram(name, stage, nodes.root, measures=measures)
