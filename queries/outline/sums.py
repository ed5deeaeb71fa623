"""Add up what is known of the time in graphs that have no stored total."""

from collections.abc import Collection
from types import SimpleNamespace
from typing import NamedTuple

from etdb.queries.graph.stage_index import Element, StageIndex
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.sharing import shared
from etdb.timing.groups import EventGroup
from etdb.timing.instances import MODULE_TOTAL, LinkedStage, parts_within
from etdb.timing.measure import Measurements
from etdb.timing.recording import Recording
from etdb.timing.selection import ALL_ITERATIONS


class Sums(NamedTuple):
    #: The statistics of the time that is known to be in a graph, like a row of `summary`.
    rows: dict[Element, Row]
    #: The operators in a graph whose time is not in its row, which is then a lower bound.
    left_out: dict[Element, list[Element]]


def sum_known_times(recording: Recording, index: StageIndex, graphs: Collection[Element]) -> Sums:
    """Sum each iteration's samples, since a sum of medians is no bound on the median of the sum."""
    method = index.stage.method_name
    wanted = {graph.id for graph in graphs}
    around = {
        graph: frozenset(wanted.intersection(each.id for each in (graph, *graph.ancestors())))
        for graph in index.graphs.values()
    }
    members, left_out = parts_within(
        shared(LinkedStage, recording.connection, index.stage.method_id),
        [part for part in recording.parts if part.method == method],
        {id_: around[each.parent] for id_, each in index.operators.items() if each.parent},
    )
    groups = [EventGroup(method, index.graphs[id_].key, None, own) for id_, own in members.items()]
    figures = (
        shared(Measurements, recording, ALL_ITERATIONS).figures(groups, MODULE_TOTAL)
        if groups
        else []
    )
    empty = dict.fromkeys(s.summary.c.keys())
    return Sums(
        {
            index.graphs[id_]: SimpleNamespace(
                **empty
                | own
                | {"name": group.name, "grouped_by": "graph", "has_estimates": group.has_estimates}
            )
            for id_, group, own in zip(members, groups, figures, strict=True)
            if own["sample_count"]
        },
        {
            index.graphs[id_]: [index.operators[operator] for operator in sorted(operators)]
            for id_, operators in left_out.items()
        },
    )
