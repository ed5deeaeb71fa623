"""Turn a comparison's results into rows: of a frame, or of the tables that save them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timezone
from operator import attrgetter
from typing import Any

import pandas as pd

from etdb.accuracy.compare.metrics import Metrics
from etdb.accuracy.compare.results import CAUSE, NodeResult, StepResult, ValueResult
from etdb.accuracy.compare.statistics import difference, relative_error
from etdb.accuracy.messages import headline
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.values.frames import frame
from etdb.values.snapshots import Statistics

Cells = tuple[Any, ...]

_NODE_SCORES: dict[str, type] = {
    "precision_index": float,
    "worst_index_beneath": float,
    "overflow": str,
    "reference_overflow": str,
    "input_error": float,
    "output_error": float,
    "own_error": float,
}
_VALUE_SCORES: dict[str, type] = dict.fromkeys(
    [
        "relative_l2_err",
        *Metrics._fields,
        *(f"{name}_{what}" for name in Statistics._fields for what in ("diff", "diff_relative")),
    ],
    float,
)


_node_scores: Callable[[NodeResult], Cells] = attrgetter(*_NODE_SCORES)


def _value_scores(value: ValueResult) -> Cells:
    expected = value.reference.statistics if value.reference else Statistics()
    scores = [value.error, *(value.metrics or Metrics())]
    for pair in zip(value.target.statistics, expected, strict=True):
        scores += difference(*pair), relative_error(*pair)
    return tuple(scores)


def _texts(*names: str) -> dict[str, type]:
    return dict.fromkeys(names, str)


def _nodes(result: StepResult) -> Iterator[Cells]:
    blames = result.blames()
    for each in result.nodes:
        node, here, blame = each.target, result.divergence_at(each), blames.get(each)
        names = node.name, node.module, each.reference and each.reference.name
        found = each.verdict, blame == CAUSE, here and here.origin
        rest = node.kind, result.mode, node.source, result.target.method, blame
        yield *names, *_node_scores(each), *found, *rest, each.is_non_finite


def _tensors(result: StepResult) -> Iterator[Cells]:
    blames, method = result.blames(), result.target.method
    for each in result.nodes:
        here = result.divergence_at(each)
        for value in each.values:
            names = each.target.name, each.target.module, value.target.name
            partner = value.reference and value.reference.name
            is_blamed = value is here.output if here else value.target.role == "output"
            blame = blames.get(each) if is_blamed else None
            found = value.target.role, value.verdict, blame == CAUSE
            yield *names, partner, *found, *_value_scores(value), value.note, method, blame


def _unmatched(result: StepResult) -> Iterator[Cells]:
    targets = [each.target for each in result.nodes if each.reference is None]
    for side, nodes in (("target", targets), ("reference", result.unmatched_references)):
        for node in nodes:
            yield side, node.name, node.module, node.kind, node.source, result.target.method


_TABLES = {
    "node": (
        _nodes,
        _texts("node", "module", "matched")
        | _NODE_SCORES
        | {"verdict": str, "cause": bool}
        | _texts("origin", "kind", "mode", "source", "method", "blame")
        | {"_is_non_finite": bool},
    ),
    "tensor": (
        _tensors,
        _texts("node", "module", "name", "matched", "role", "verdict")
        | {"cause": bool}
        | _VALUE_SCORES
        | _texts("note", "method", "blame"),
    ),
    "unmatched": (_unmatched, _texts("side", "node", "module", "kind", "source", "method")),
}


def results_frame(results: Iterable[StepResult], by: str) -> pd.DataFrame:
    rows_of, columns = _TABLES[by]
    rows = (
        (result.target.iteration, result.target.rank, *cells)
        for result in results
        for cells in rows_of(result)
    )
    return frame(rows, {"iteration": int, "rank": int, **columns})


def save_results(writer: Writer, identity: dict[str, Any], results: Sequence[StepResult]) -> int:
    """Store a comparison, replacing one with the same `identity` columns. Return its id."""
    same = (s.comparison.c[name].is_not_distinct_from(value) for name, value in identity.items())
    writer.delete(s.comparison, *same)
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    comparison_id = writer.add(s.comparison, saved_at=now, headline=headline(results), **identity)
    for result in results:
        _save_result(writer, comparison_id, result)
    return comparison_id


def _save_result(writer: Writer, comparison_id: int, result: StepResult) -> None:
    common = {
        "comparison_id": comparison_id,
        "method_name": result.target.method,
        "step": result.target.iteration,
        "rank": result.target.rank,
        "mode": result.mode,
    }
    blames = result.blames()
    for each in result.nodes:
        node, partner, here = each.target, each.reference, result.divergence_at(each)
        node_id = writer.add(
            s.node_result,
            **common,
            node=node.name,
            reference_node=partner and partner.name,
            graph_id=node.graph_id,
            operator_id=node.operator_id,
            module=node.module,
            verdict=each.verdict,
            is_cause=blames.get(each) == CAUSE,
            origin=here and here.origin,
            blame=blames.get(each),
            **dict(zip(_NODE_SCORES, _node_scores(each), strict=True)),
        )
        for value in each.values:
            writer.add(
                s.tensor_result,
                node_result_id=node_id,
                name=value.target.name,
                reference_name=value.reference and value.reference.name,
                tensor_id=value.target.tensor_id,
                kind=value.target.role,
                verdict=value.verdict,
                note=value.note,
                **dict(zip(_VALUE_SCORES, _value_scores(value), strict=True)),
            )
    for node in result.unmatched_references:
        writer.add(
            s.node_result,
            **common,
            reference_node=node.name,
            module=node.module,
            verdict="unmatched",
            is_cause=False,
        )
