"""Helpers for tests of diagrams."""

from graphlib import TopologicalSorter

from etdb.diagram.build import diagrams
from etdb.output.cells import rows_of
from etdb.overview import Overview


def draw(db, name=None, baseline=None):
    with db._store.reading() as connection:
        return diagrams(Overview(connection, name, baseline))


def nodes(diagram, *kinds):
    return [node for node in diagram.root.walk() if node.kind in kinds]


def operators(diagram):
    return {node.name: node for node in nodes(diagram, "operator", "control")}


def named(diagram, name):
    return [node for node in diagram.root.walk() if node.name == name]


def rows(frame, diagram, phase=None):
    """The rows of an answer that are about a diagram's method, in one phase."""
    own = (row for row in rows_of(frame) if row.get("method", diagram.name) == diagram.name)
    return [row for row in own if row.get("phase") == phase]


def edges_among(group):
    """The pairs of a group's children between which a value flows."""
    holder = {node: child for child in group.children for node in child.walk()}
    pairs = {
        (holder[flow.node], holder[node])
        for node in holder
        for flow in node.inputs
        if flow.node in holder
    }
    return {(source, reader) for source, reader in pairs if source is not reader}


def labelled_edges(group):
    return sorted((source.label, reader.label) for source, reader in edges_among(group))


def assert_acyclic(root):
    for group in root.walk():
        sorter = TopologicalSorter()
        for source, reader in edges_among(group):
            sorter.add(reader, source)
        sorter.prepare()  # It raises at a cycle.
