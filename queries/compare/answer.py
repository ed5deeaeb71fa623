"""Put builds or runs side by side: their totals, or their time by layer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import warn
from etdb.options import require_choice
from etdb.queries.choice import check_warmup_and_depth
from etdb.queries.compare import COMPARE_BY
from etdb.queries.compare.candidate import Candidate
from etdb.queries.compare.errors import OutputErrors, read_errors
from etdb.queries.compare.headline import Recommendation, some
from etdb.queries.compare.layers import by_module
from etdb.queries.compare.speed import Races
from etdb.queries.compare.standings import BEATEN, UNDECIDED, Standing, StandingJudge
from etdb.queries.compare.times import CandidateTime, read_times
from etdb.queries.diff import DEFAULT_WARMUP
from etdb.queries.diff.options import DiffOptions
from etdb.queries.folding import require_foldable
from etdb.results import keeps_warnings
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.rows import grouped
from etdb.text.words import joined
from etdb.timing.phases import DECODE
from etdb.timing.selection import IterationSelection
from etdb.values.frames import frame

COLUMNS: dict[str, type] = {
    "name": str,
    "p50_ms": float,
    "bytes": int,
    "ram_bytes": int,
    "delegated_pct": float,
    "relative_error": float,
    "standing": str,
    "beaten_by": str,
    "run": str,
    "method": str,
    "is_estimated": bool,
    "is_ram_lower_bound": bool,
    "note": str,
}
#: The columns that are added if any row has a value in them.
_OCCASIONAL_COLUMNS = {"p50_cycles": float, "prefill_ms": float, "phase": str}


@keeps_warnings
def compare(
    connection: sa.Connection,
    names: Sequence[str],
    by: str,
    method: str | None,
    warmup: int,
    iterations: str | int | Sequence[int] | None,
    phase: str | None,
    depth: int | None,
    fold: bool,
) -> pd.DataFrame:
    require_choice("by", by, COMPARE_BY)
    check_warmup_and_depth(warmup, depth, by)
    if fold:
        require_foldable(by, ["module"])
    selection = IterationSelection.parse(warmup, iterations, phase)
    is_named = bool(names)
    names = names or sorted(connection.scalars(sa.select(s.model.c.name)))
    if not names:
        raise NoDataError("the database holds no model to compare; load some with `etdb load`")
    candidates = [Candidate(connection, name, method) for name in dict.fromkeys(names)]
    if unlike := _unlike_networks(candidates):
        warn(unlike)
    times = read_times(connection, candidates, method, selection)
    # Verdicts leave out the cold start, as those of `diff` do.
    skipped = warmup or DEFAULT_WARMUP
    options = DiffOptions("method", method, skipped, None, None, iterations, phase=phase)
    races = Races(connection, times, options)
    first, *rest = list(times) or [candidates[0]]
    for each in rest:
        for warning in races.of(each, first).warnings:
            warn(warning)
    layers = by_module(connection, candidates, times, depth, fold) if by == "module" else None

    errors = read_errors(connection, candidates, method)
    judge = StandingJudge(races, errors.values)
    standings = {each: judge.standing(each, candidates) for each in candidates}
    choice = Recommendation(candidates, times, judge, standings, errors.is_on_noise)
    table = _totals(times, errors, standings) if layers is None else layers
    table.attrs["headline"] = choice.headline()
    if unlike and choice.pick and not is_named:  # Nobody said that they are alternatives.
        table.attrs["headline"], choice.pick = f"Cannot tell which to pick: {unlike}.", None
    table.attrs["pick"] = choice.pick and choice.pick.name
    obstacles = {each.name: races.of(each, first).obstacle for each in rest}
    table.attrs["obstacles"] = {name: why for name, why in obstacles.items() if why}
    table.attrs["error_basis"] = errors.basis if errors.values else None
    table.attrs["lines"] = list(_lines(times, errors, standings)) if layers is None else []
    return table


def _unlike_networks(candidates: Sequence[Candidate]) -> str | None:
    first = next((each for each in candidates if each.modules), candidates[0])
    if unlike := [each for each in candidates if each.is_other_network(first)]:
        return (
            f"{first.name} shares few modules with {some(unlike)}, so these may be different "
            "networks; name only those that do the same job"
        )
    return None


def _totals(
    times: Mapping[Candidate, CandidateTime],
    errors: OutputErrors,
    standings: Mapping[Candidate, Standing],
) -> pd.DataFrame:
    records = [
        {
            "name": each.name,
            "bytes": each.bytes,
            "ram_bytes": each.ram and each.ram.total,
            "is_ram_lower_bound": each.ram and bool(each.ram.unknown),
            "delegated_pct": each.delegated_pct,
            "relative_error": errors.values.get(each),
            "standing": standing.word,
            "beaten_by": standing.rivals[0].name if standing.word == BEATEN else None,
            "note": "; ".join(_notes(each, errors, standing)) or None,
            **(_time_cells(times[each]) if each in times else {}),
        }
        for each, standing in standings.items()
    ]
    columns = COLUMNS | {
        name: kind
        for name, kind in _OCCASIONAL_COLUMNS.items()
        if any(record.get(name) is not None for record in records)
    }
    return frame(([record.get(name) for name in columns] for record in records), columns)


def _time_cells(timed: CandidateTime) -> dict[str, Any]:
    return {
        f"p50_{timed.unit}": timed.median,
        f"prefill_{timed.unit}": timed.prefill if timed.phase == DECODE else None,
        "phase": timed.phase,
        "run": timed.run.row.name,
        "method": " + ".join(timed.methods) or None,
        "is_estimated": timed.is_estimate,
    }


def _lines(
    times: Mapping[Candidate, CandidateTime],
    errors: OutputErrors,
    standings: Mapping[Candidate, Standing],
) -> Iterator[str]:
    """Yield the error's basis, and then each note once, after the names that it holds for."""
    if errors.values:
        yield f"The error is {errors.basis}."
    if estimated := [each.name for each, timed in times.items() if timed.is_estimate]:
        yield f"{listed(estimated)}: the time is an estimate."
    notes = ((text, c.name) for c in standings for text in _notes(c, errors, standings[c]))
    for text, names in grouped(notes).items():
        yield f"{'All' if len(names) == len(standings) > 1 else listed(names)}: {text}."


def _notes(candidate: Candidate, errors: OutputErrors, standing: Standing) -> Iterator[str]:
    yield from candidate.notes
    if candidate in errors.reasons and not candidate.failure:
        yield f"no error figure: {errors.reasons[candidate]}"
    if standing.word == UNDECIDED:
        yield f"{some(standing.rivals)} may beat it, depending on {joined(standing.open_counts)}"
