"""Give each cause of fallbacks its cost, and the most that fixing it could save.

The link step finds the causes, and the view `fallback_cause` lists them.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.output.cells import Cells
from etdb.queries.fallbacks.flow import Gap, describe_gaps
from etdb.queries.fallbacks.folding import first_and_more
from etdb.queries.fallbacks.listing import FallbackListing, MethodFallbacks
from etdb.store.folding import Folding
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.sharing import shared
from etdb.store.views import view
from etdb.text.numbers import counted
from etdb.timing.events import Event
from etdb.values.operator_kinds import BOOKKEEPING, base_name

BOUNDARY, NOT_LOWERED = "boundary", "not_lowered"
COLUMNS: dict[str, type] = {
    "module": str,
    "op": str,
    "fallbacks": int,
    "p50_ms": float,
    "reason": str,
    "p50_cycles": float,
    "share_pct": float,
    "typical_share_pct": float,
    "max_saving_ms": float,
    "max_saving_cycles": float,
    "max_saving_pct": float,
    "max_merges": int,
    "splits": str,
    "includes": str,
    "source_call": str,
    "source": str,
    "cause": str,
    "fix": str,
    "operator": str,
    "method": str,
    "kind": str,
    "reason_basis": str,
    "time_note": str,
    "saving_note": str,
    "resolution_ms": float,
    "resolution_cycles": float,
}
_MAX_TYPES = 12


class CauseGroup(NamedTuple):
    """One cause, or several that share a row."""

    #: Rows of the view `fallback_cause`, in graph order.
    causes: list[Cells]
    #: All their fallbacks.
    members: list[Cells]


def causes_table(listing: FallbackListing, folding: Folding | None) -> pd.DataFrame:
    def key(cause: Cells) -> Hashable:
        if folding is None:
            return (cause["root_position"],)
        place = folding.fold(cause["module"] or ""), cause["source"]
        return *place, cause["op"], cause["kind"], cause["cause"]

    rows = []
    for group, row in measured_causes(listing, key):
        if folding is not None:
            row["module"] = row["module"] and folding.fold(row["module"])
            row["causes"] = len(group.causes)
            row["instances"] = len({cause["module"] for cause in group.causes})
        rows.append(row)
    rows.sort(key=untimed_order)
    last: dict[str, type] = {} if folding is None else {"causes": int, "instances": int}
    return listing.table(rows, COLUMNS | last)


def untimed_order(row: Cells) -> tuple[int, bool, bool]:
    """Rank causes with no times: by their fallbacks, then by whether they split a delegate."""
    return -row["fallbacks"], not row["splits"], row["cause"] == BOUNDARY


def read_causes(connection: sa.Connection, model_id: int) -> list[Row]:
    """Return the model's rows of the view `fallback_cause`, in graph order."""
    c = view("fallback_cause").c
    query = sa.select(*c).where(c.model_id == model_id).order_by(c.root_position)
    return quick_rows(connection, query)


def measured_causes(
    listing: FallbackListing, key: Callable[[Cells], Hashable]
) -> Iterator[tuple[CauseGroup, Cells]]:
    """Yield a row for the causes that have one `key`, in each method and phase."""
    rows = shared(read_causes, listing.connection, listing.model_id)
    causes = grouped((row.method_id, row._asdict()) for row in rows)
    for part in listing.parts:
        members = grouped((row["root_position"], row) for row in part.rows)
        groups = [
            CauseGroup(own, [row for cause in own for row in members[cause["root_position"]]])
            for own in grouped((key(cause), cause) for cause in causes[part.method.id]).values()
        ]
        closed = _closed_gaps(groups)
        times = listing.times_of(part, [group.members for group in groups])
        savings = _savings(listing, part, groups, closed, times)
        for group, gaps, time, saving in zip(groups, closed, times, savings, strict=True):
            yield group, _described(part, group) | {"max_merges": _merges(gaps)} | time | saving


def _described(part: MethodFallbacks, group: CauseGroup) -> Cells:
    gaps = sorted({gap for row in group.members for gap in row["_gaps"]})
    types = Counter(base_name(row["op"] or "?") for row in group.members).most_common()
    includes = [name if count == 1 else f"{count:,} {name}" for name, count in types[:_MAX_TYPES]]
    if others := sum(count for _, count in types[_MAX_TYPES:]):
        includes.append(f"{others:,} more")
    return min(group.causes, key=lambda cause: cause["reason"] is None) | {
        "fallbacks": len(group.members),
        "operator": first_and_more(cause["operator"] for cause in group.causes),
        "splits": describe_gaps(gaps),
        "includes": ", ".join(includes) if len(group.members) > len(group.causes) else None,
        "phase": part.phase,
    }


def _closed_gaps(groups: Sequence[CauseGroup]) -> list[list[Gap]]:
    """Return, for each group, the gaps between delegates in which no other fallback lies.

    Asserts and arithmetic on sizes are not counted, since they may go with what they serve.
    """
    holders: dict[Gap, set[int]] = {}
    for number, group in enumerate(groups):
        for row in group.members:
            for gap in row["_gaps"] if row["kind"] != BOOKKEEPING else ():
                holders.setdefault(gap, set()).add(number)
    alone = grouped((min(own), gap) for gap, own in holders.items() if len(own) == 1)
    return [alone[number] for number in range(len(groups))]


def _merges(gaps: Iterable[Gap]) -> int:
    """Return how many fewer delegates there would be if all these gaps closed."""
    merged_into: dict[int, int] = {}

    def leader(delegate: int) -> int:
        while delegate in merged_into:
            delegate = merged_into[delegate]
        return delegate

    for gap in sorted(gaps):
        first, second = sorted(map(leader, gap))
        if first != second:
            merged_into[second] = first
    return len(merged_into)


def _savings(
    listing: FallbackListing,
    part: MethodFallbacks,
    groups: Sequence[CauseGroup],
    closed: Sequence[list[Gap]],
    times: Sequence[Cells],
) -> list[Cells]:
    """Bound each group's saving by its own time, and what the delegates spend because of it.

    That is their conversions next to it, and all that the calls which would merge take outside
    their operators.
    """
    unit, name, flow = listing.unit, part.method.name, part.flow
    instructions = {delegate.position: delegate.instruction for delegate in part.method.delegates}
    bounds = list(times)
    notes: dict[int, str] = {}
    larger: dict[int, list[Event]] = {}
    for number, (group, gaps) in enumerate(zip(groups, closed, strict=True)):
        if "share_pct" not in times[number] or not instructions:
            continue
        events = listing.times(part.phase)
        nodes = (row["_node"] for row in group.members if part.method.has_graph)
        beside = (n for node in nodes for n in (*flow.producers[node], *flow.readers[node]))
        calls = [events.overhead(name, instructions[d]) for d in {d for gap in gaps for d in gap}]
        if unknown := calls.count(None):
            what = counted(unknown, "delegate call")
            notes[number] = f"plus the overhead of {what}, which this run does not measure"
        if extra := events.conversions(beside) + [e for call in calls for e in call or ()]:
            larger[number] = list(dict.fromkeys(events.events_of(name, group.members) + extra))
    if larger:
        found = listing.times(part.phase).of_events(name, list(larger.values()))
        for number, cells in zip(larger, found, strict=True):
            bounds[number] = cells
    return [
        {
            f"max_saving_{unit}": cells.get(f"p50_{unit}"),
            "max_saving_pct": cells.get("typical_share_pct"),
            "saving_note": notes.get(number),
        }
        for number, cells in enumerate(bounds)
    ]
