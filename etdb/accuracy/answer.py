"""Answer `accuracy`: find the two runs, choose how to compare them, and build the frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.accuracy import ACCURACY_BY, MATCH_RULES, messages
from etdb.accuracy.compare.comparison import best_mode, compare_snapshots
from etdb.accuracy.compare.mapping import Mapping
from etdb.accuracy.compare.matching import match
from etdb.accuracy.compare.results import StepResult, uncompared_step
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.tables import results_frame, save_results
from etdb.errors import CheckError, NoDataError, UsageError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.queries.catalog.logged import has_logged_values
from etdb.queries.choice import refuse_failed
from etdb.store import Store, gaps, names
from etdb.store.rows import Row
from etdb.store.snapshots import has_snapshots, read_snapshots
from etdb.text.arguments import option
from etdb.values.frames import public_columns
from etdb.values.snapshots import Snapshot


@dataclass(frozen=True)
class AccuracyOptions:
    by: str
    match: str
    mapping: Mapping | None
    tolerance: Tolerance
    fail: bool

    def __post_init__(self) -> None:
        require_choice("by", self.by, ACCURACY_BY)
        require_choice("match", self.match, MATCH_RULES)


class ComparedRun(NamedTuple):
    name: str
    run: Row
    snapshots: Sequence[Snapshot] = ()


class Comparison(NamedTuple):
    target: ComparedRun
    reference: ComparedRun | None  # None for the exported graph.
    results: list[StepResult]


def accuracy(
    store: Store, name: str | None, reference: str | None, options: AccuracyOptions, save: bool
) -> pd.DataFrame:
    if save:
        with store.writing() as writer:
            comparison = compare(writer.connection, name, reference, options)
            comparison_id = save_results(writer, _identity(comparison, options), comparison.results)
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
        return _compare_recordings(connection, target, reference, options)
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


def _identity(comparison: Comparison, options: AccuracyOptions) -> dict[str, object]:
    """Return the columns that tell one saved comparison from another."""
    return {
        "run_id": comparison.target.run.id,
        "reference_run_id": comparison.reference and comparison.reference.run.id,
        "match_rule": options.match,
        "mapping_yaml": options.mapping and options.mapping.text,
        "rtol": options.tolerance.rtol,
        "atol": options.tolerance.atol,
    }


def _compare_recordings(
    connection: sa.Connection, target: ComparedRun, reference: ComparedRun, options: AccuracyOptions
) -> Comparison:
    """Compare two msprobe dumps or captures."""
    target, reference = (
        side._replace(snapshots=list(read_snapshots(connection, side.run)))
        for side in (target, reference)
    )
    mapping = options.mapping
    if mapping and options.match == "fuzzy":
        warn(f"{mapping.file} is not used: fuzzy matching takes no mapping")
    elif mapping:
        mapping.check(list(target.snapshots), list(reference.snapshots))
    pairs = _shared_iterations(target, reference)
    results = [
        compare_snapshots(*pair, match(*pair, options.match, mapping), options.tolerance)
        for pair in pairs
    ]
    mode, reference_mode = best_mode(results[0].target), best_mode(results[0].reference)
    if mode != reference_mode:
        warn(
            f"{target.name} holds {messages.MODE_CONTENTS[mode]} and {reference.name} "
            f"{messages.MODE_CONTENTS[reference_mode]}, so only their statistics are compared"
        )
    paired = {own for own, _ in pairs}
    alone = (each for each in target.snapshots if each not in paired)
    results += [uncompared_step(each.iteration, each.rank, None) for each in alone]
    return Comparison(target, reference, results)


def answer_frame(
    comparison: Comparison, options: AccuracyOptions, with_kinds: bool = False
) -> pd.DataFrame:
    results = comparison.results
    frame = results_frame(results, options.by)
    frame = frame if with_kinds else public_columns(frame)
    frame.attrs.update(headline=messages.headline(results), lines=messages.lines(results))
    frame.attrs.update(suspects=messages.suspects(results), unchecked=messages.unchecked(results))
    messages.warn_of_gaps(results)
    if options.fail and not messages.is_pass(results):
        raise CheckError(frame.attrs["headline"], frame)
    return frame


def find_compared_run(connection: sa.Connection, name: str | None) -> ComparedRun:
    """Return the named run, or else the model's latest run that recorded values."""
    model, named = names.find(connection, name)
    refuse_failed(connection, model, named)
    runs = [named] if named else names.runs_of(connection, model.id)
    recorded = [
        run for run in runs if has_snapshots(connection, run) or has_logged_values(connection, run)
    ]
    if not recorded:
        owner = f"{model.name}@{named.name}" if named else f"model {model.name!r}"
        raise NoDataError(
            f"{owner} has no recorded values; use `etdb run --intermediates`, "
            "load a dump with its debug buffer, load an msprobe dump, or capture it"
        )
    run = recorded[-1]
    if len(recorded) > 1:
        note(f"using {model.name}@{run.name}, the latest of {len(recorded):,} runs")
    for misread in gaps.advice(connection, gaps.STEPS, run_id=run.id):
        warn(misread)
    return ComparedRun(f"{model.name}@{run.name}", run)


def _shared_iterations(
    target: ComparedRun, reference: ComparedRun
) -> list[tuple[Snapshot, Snapshot]]:
    ranks = [{each.rank for each in side.snapshots} for side in (target, reference)]
    # A single process matches another, whether or not it was given a rank.
    is_single = len(ranks[0]) == len(ranks[1]) == 1 and None in ranks[0] | ranks[1]
    targets, references = (
        {(each.iteration, None if is_single else each.rank): each for each in side.snapshots}
        for side in (target, reference)
    )
    if not targets.keys() & references.keys():
        raise NoDataError(
            f"no step and rank is in both: {target.name} has {_labels(target.snapshots)}, "
            f"and {reference.name} has {_labels(reference.snapshots)}"
        )
    for side, own, other in ((target, targets, references), (reference, references, targets)):
        if alone := [snapshot for key, snapshot in own.items() if key not in other]:
            warn(f"not compared, as only {side.name} has it: {_labels(alone)}")
    return [(snapshot, references[key]) for key, snapshot in targets.items() if key in references]


def _labels(snapshots: Sequence[Snapshot]) -> str:
    return names.listed([messages.iteration_label(snapshot) for snapshot in snapshots])
