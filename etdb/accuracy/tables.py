"""Turn a comparison's results into frames: by node, by tensor, and the unmatched nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

import pandas as pd

from etdb.accuracy.compare.metrics import Metrics
from etdb.accuracy.compare.results import NodeResult, StepResult, ValueResult
from etdb.accuracy.compare.statistics import difference, relative_error
from etdb.queries.frames import frame
from etdb.values.snapshots import Statistics

Cells = tuple[Any, ...]

NODE_SCORES: dict[str, type] = {
    "precision_index": float,
    "worst_index_beneath": float,
    "overflow": str,
    "reference_overflow": str,
    "input_error": float,
    "output_error": float,
    "own_error": float,
}
VALUE_SCORES: dict[str, type] = dict.fromkeys(
    [
        "relative_l2_err",
        *Metrics._fields,
        *(f"{name}_{what}" for name in Statistics._fields for what in ("diff", "diff_relative")),
    ],
    float,
)


node_scores: Callable[[NodeResult], Cells] = attrgetter(*NODE_SCORES)


def value_scores(value: ValueResult) -> Cells:
    expected = value.reference.statistics if value.reference else Statistics()
    scores = [value.error, *(value.metrics or Metrics())]
    for pair in zip(value.target.statistics, expected, strict=True):
        scores += difference(*pair), relative_error(*pair)
    return tuple(scores)


def _texts(*names: str) -> dict[str, type]:
    return dict.fromkeys(names, str)


def _nodes(result: StepResult) -> Iterator[Cells]:
    for each in result.nodes:
        node, cause = each.target, result.cause_at(each)
        names = node.name, node.module, each.reference and each.reference.name
        found = each.verdict, cause is not None, cause and cause.origin
        yield *names, *node_scores(each), *found, node.kind, result.mode, node.source


def _tensors(result: StepResult) -> Iterator[Cells]:
    for each in result.nodes:
        cause = result.cause_at(each)
        for value in each.values:
            names = each.target.name, each.target.module, value.target.name
            partner = value.reference and value.reference.name
            found = value.verdict, cause is not None and cause.output is value
            yield *names, partner, value.target.role, *found, *value_scores(value), value.note


def _unmatched(result: StepResult) -> Iterator[Cells]:
    targets = [each.target for each in result.nodes if each.reference is None]
    for side, nodes in (("target", targets), ("reference", result.unmatched_references)):
        for node in nodes:
            yield side, node.name, node.module, node.kind, node.source


_TABLES = {
    "node": (
        _nodes,
        _texts("node", "module", "matched")
        | NODE_SCORES
        | {"verdict": str, "cause": bool}
        | _texts("origin", "kind", "mode", "source"),
    ),
    "tensor": (
        _tensors,
        _texts("node", "module", "name", "matched", "role", "verdict")
        | {"cause": bool}
        | VALUE_SCORES
        | _texts("note"),
    ),
    "unmatched": (_unmatched, _texts("side", "node", "module", "kind", "source")),
}


def results_frame(results: Iterable[StepResult], by: str) -> pd.DataFrame:
    rows_of, columns = _TABLES[by]
    rows = (
        (result.target.iteration, result.target.rank, *cells, result.target.method)
        for result in results
        for cells in rows_of(result)
    )
    return frame(rows, {"iteration": int, "rank": int, **columns, "method": str})
