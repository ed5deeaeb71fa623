"""Tie each finding to the nodes that it is about."""

import pandas as pd

from etdb.diagram.nodes import MODULE, OPERATOR, Diagram, DiagramNode, FindingText
from etdb.output.cells import Cells, rows_of
from etdb.store.folding import Folding
from etdb.store.labels import TOP_LEVEL
from etdb.store.rows import grouped
from etdb.values.module_paths import nearest


def add_findings(diagram: Diagram, findings: pd.DataFrame, folding: Folding) -> None:
    nodes = list(diagram.root.walk())
    modules = grouped(
        (name, node)
        for node in nodes
        if node.kind == MODULE
        for name in {node.name, folding.fold(node.name)}
    )
    for number, row in enumerate(rows_of(findings), 1):
        if row["method"] not in (None, diagram.name) or row["module"] is None:
            continue
        if row["module"] == TOP_LEVEL:
            found = _at_top_level(nodes, row) or [diagram.root]
        else:
            # A module that only holds weights is no node.
            found = modules.get(nearest(row["module"], modules), [])
        for node in found:
            node.findings.append(number)
            diagram.findings[number] = FindingText(row["finding"], row["fix"])


def _at_top_level(nodes: list[DiagramNode], finding: Cells) -> list[DiagramNode]:
    """Return the operators of the finding's line; for a fallback, only those that fell back."""
    own = (node for node in nodes if node.kind == OPERATOR and not node.module and node.source)
    found = [node for node in own if node.source == finding["source"]]
    return [node for node in found if node.fallbacks or "fallback" not in finding["kind"]]
