"""Where two runs' numbers first part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.accuracy import ACCURACY_BY, MATCH_RULES
from etdb.accuracy import messages as words
from etdb.accuracy.compare.comparison import best_mode, compare
from etdb.accuracy.compare.mapping import Mapping
from etdb.accuracy.compare.matching import match
from etdb.accuracy.compare.results import Result
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.tables import results_frame
from etdb.errors import CheckError, UsageError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.queries.catalog.logged import has_logged_values
from etdb.store import names
from etdb.store.rows import Row
from etdb.store.snapshots import has_snapshots, read_snapshots
from etdb.values.snapshots import Snapshot

_WAYS_TO_RECORD = (
    "use `etdb run --intermediates`, load a dump with its debug buffer, load an msprobe dump, "
    "or capture it"
)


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


class Side(NamedTuple):
    name: str
    run: Row
    snapshots: Sequence[Snapshot] = ()


class Comparison(NamedTuple):
    target: Side
    reference: Side | None  # None for the exported graph.
    results: list[Result]


def compare_runs(
    connection: sa.Connection, target: Side, reference: Side, question: AccuracyOptions
) -> Comparison:
    """Compare two msprobe dumps or captures."""
    target, reference = (
        side._replace(snapshots=list(read_snapshots(connection, side.run)))
        for side in (target, reference)
    )
    mapping = question.mapping
    if mapping and question.match == "fuzzy":
        warn(f"{mapping.file} is not used: fuzzy matching takes no mapping")
    elif mapping:
        mapping.check(list(target.snapshots), list(reference.snapshots))
    results = [
        compare(ours, theirs, match(ours, theirs, question.match, mapping), question.tolerance)
        for ours, theirs in _shared_iterations(target, reference)
    ]
    ours, theirs = best_mode(results[0].target), best_mode(results[0].reference)
    if ours != theirs:
        warn(
            f"{target.name} holds {words.HELD[ours]} and {reference.name} {words.HELD[theirs]}, "
            "so only their statistics are compared"
        )
    return Comparison(target, reference, results)


def answer(comparison: Comparison, question: AccuracyOptions) -> pd.DataFrame:
    results = comparison.results
    frame = results_frame(results, question.by)
    frame.attrs["headline"], frame.attrs["lines"] = words.headline(results), words.lines(results)
    words.remark_on_gaps(results)
    if question.fail and not words.is_pass(results):
        raise CheckError(frame.attrs["headline"], frame)
    return frame


def find_side(connection: sa.Connection, name: str | None) -> Side:
    """The run that is named, or else the model's latest that recorded values."""
    model, named = names.find(connection, name)
    runs = [named] if named else names.runs_of(connection, model.id)
    fitting = [
        run for run in runs if has_snapshots(connection, run) or has_logged_values(connection, run)
    ]
    if not fitting:
        whose = f"{model.name}@{named.name}" if named else f"model {model.name!r}"
        raise UsageError(f"{whose} has no recorded values; {_WAYS_TO_RECORD}")
    run = fitting[-1]
    if len(fitting) > 1:
        note(f"using {model.name}@{run.name}, the latest of {len(fitting):,} runs")
    return Side(f"{model.name}@{run.name}", run)


def _shared_iterations(target: Side, reference: Side) -> list[tuple[Snapshot, Snapshot]]:
    our_ranks, their_ranks = (
        {each.rank for each in side.snapshots} for side in (target, reference)
    )
    # A lone process is the same one, whether or not it was given a rank.
    is_lone = len(our_ranks) == len(their_ranks) == 1 and None in our_ranks | their_ranks
    ours, theirs = (
        {(each.iteration, None if is_lone else each.rank): each for each in side.snapshots}
        for side in (target, reference)
    )
    if not ours.keys() & theirs.keys():
        raise UsageError(
            f"no step and rank is in both: {target.name} has {_places(target.snapshots)}, "
            f"and {reference.name} has {_places(reference.snapshots)}"
        )
    for side, own, other in ((target, ours, theirs), (reference, theirs, ours)):
        if alone := [snapshot for place, snapshot in own.items() if place not in other]:
            warn(f"not compared, as only {side.name} has it: {_places(alone)}")
    return [(snapshot, theirs[place]) for place, snapshot in ours.items() if place in theirs]


def _places(snapshots: Sequence[Snapshot]) -> str:
    return names.listed([words.place(snapshot) for snapshot in snapshots])
