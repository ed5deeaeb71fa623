"""Answer `accuracy`: choose how to compare the two sides, and save the results if asked."""

from __future__ import annotations

import math
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from etdb.accuracy.compare.results import StepResult
from etdb.accuracy.recordings import (
    AccuracyOptions,
    Comparison,
    answer_frame,
    compare_runs,
    find_compared_run,
)
from etdb.accuracy.tables import NODE_SCORES, VALUE_SCORES, node_scores, value_scores
from etdb.errors import UsageError
from etdb.notes import note, warn
from etdb.queries.catalog.logged import has_logged_values
from etdb.store import Store
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.text.arguments import option

if TYPE_CHECKING:
    import pandas as pd


def accuracy(
    store: Store, name: str | None, reference: str | None, options: AccuracyOptions, save: bool
) -> pd.DataFrame:
    if save:
        with store.writing() as writer:
            comparison = compare(writer.connection, name, reference, options)
            comparison_id = _save(writer, comparison, options)
        note(f"saved as comparison {comparison_id}; see node_result and tensor_result")
    else:
        with store.reading() as connection:
            comparison = compare(connection, name, reference, options)
    # A failed gate is raised only now, so that it does not undo the saving.
    frame = answer_frame(comparison, options)
    for result in comparison.results:
        for node in (*result.target.nodes, *result.reference.nodes):
            node.parent = None  # Frees the trees now, before the cycle collector has to scan them.
    return frame


def compare(
    connection: sa.Connection,
    name: str | None,
    reference_name: str | None,
    options: AccuracyOptions,
) -> Comparison:
    target = find_compared_run(connection, name)
    reference = None if reference_name is None else find_compared_run(connection, reference_name)
    on_device = [has_logged_values(connection, side.run) for side in (target, reference) if side]
    if reference is None and not any(on_device):
        raise UsageError(f"name a reference: the run to compare {target.name} with")
    if reference and target.run.id == reference.run.id:
        raise UsageError(f"both sides are {target.name}; name two runs, as MODEL@RUN")
    if reference and not any(on_device):
        return compare_runs(connection, target, reference, options)
    from etdb.accuracy.device.against_graph import against_graph
    from etdb.accuracy.device.against_run import against_run

    if options.mapping or options.match != "auto":
        ignored = f"{option('match')} and {option('mapping')}"
        warn(f"{ignored} have no effect: a device's values pair by operator or module")
    if reference is None:
        results = against_graph(connection, target.run, options.tolerance)
    else:
        results = against_run(connection, target.run, reference.run, options.tolerance)
    return Comparison(target, reference, list(results))


def _save(writer: Writer, comparison: Comparison, options: AccuracyOptions) -> int:
    """Store the comparison, replacing one with the same runs and options. Return its id."""
    identity = {
        "run_id": comparison.target.run.id,
        "reference_run_id": comparison.reference and comparison.reference.run.id,
        "match_rule": options.match,
        "mapping_yaml": options.mapping and options.mapping.text,
        "rtol": options.tolerance.rtol,
        "atol": options.tolerance.atol,
    }
    same = (s.comparison.c[name].is_not_distinct_from(value) for name, value in identity.items())
    writer.delete(s.comparison, *same)
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    comparison_id = writer.add(s.comparison, saved_at=now, **identity)
    for result in comparison.results:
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
    for each in result.nodes:
        node, partner, cause = each.target, each.reference, result.cause_at(each)
        node_id = writer.add(
            s.node_result,
            **common,
            node=node.name,
            reference_node=partner and partner.name,
            graph_id=node.graph_id,
            operator_id=node.operator_id,
            module=node.module,
            verdict=each.verdict,
            is_cause=cause is not None,
            origin=cause and cause.origin,
            **_without_nan(NODE_SCORES, node_scores(each)),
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
                **_without_nan(VALUE_SCORES, value_scores(value)),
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


def _without_nan(names: dict[str, type], scores: tuple[Any, ...]) -> dict[str, Any]:
    return {
        name: None if isinstance(score, float) and math.isnan(score) else score
        for name, score in zip(names, scores, strict=True)
    }
