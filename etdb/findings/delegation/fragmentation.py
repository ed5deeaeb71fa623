"""The finding about a method that is cut into many delegates."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import sqlalchemy as sa

from etdb.findings.delegation.fallbacks import (
    NOTABLE_PCT,
    described,
    each_once,
    is_notable,
    ranked_causes,
)
from etdb.findings.finding import Finding, Stake, details, rows_in
from etdb.findings.time import median_of, slowest_methods, time_of
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.queries.choice import choose_run
from etdb.queries.fallbacks.times import GroupTimes
from etdb.store import schema as s
from etdb.store.rows import grouped
from etdb.store.sharing import shared
from etdb.timing.measure import Measurements
from etdb.timing.recording import Recording
from etdb.timing.selection import ALL_ITERATIONS
from etdb.values.operator_kinds import CUSTOM, base_name

#: From this many on, delegates that follow each other directly point to a partitioner's setting.
_FEWEST_ADJACENT = 3
#: The LLM exporter's two XNNPACK partitioners leave a little over half of its delegates so.
_ADJACENT_SHARE = 2 / 3


def fragmentation(overview: Overview) -> Iterator[Finding]:
    """Report the method that is most divided, and whether its partitioner or a fallback does it."""
    splitting: Counter[str] = Counter()
    for row in each_once(overview):
        splitting[row["method"]] += row["_splitting"]
    methods = {row["method"]: row for row in rows_in(overview.delegation("method"))}
    calls = grouped((row["method"], row) for row in _calls(overview.connection, overview.model_id))
    for method, own in calls.items():
        adjacent = _adjacent(own)
        if len(adjacent) >= max(_FEWEST_ADJACENT, _ADJACENT_SHARE * len(own)) and method in methods:
            yield _by_setting(overview, methods[method], own, adjacent)
            return
    for method, count in (+splitting).most_common(1):
        yield _by_fallbacks(overview, methods[method], calls[method], count)


def _calls(connection: sa.Connection, model_id: int) -> list[Cells]:
    """Return a row for each call of a delegate, in order."""
    i = s.instruction.c
    query = (
        sa.select(s.method.c.name, i.position, s.delegate.c.backend)
        .select_from(s.instruction.join(s.delegate, s.delegate.c.id == i.delegate_id))
        .join(s.method, s.method.c.id == i.method_id)
        .where(s.method.c.model_id == model_id)
    )
    rows = connection.execute(query.order_by(s.method.c.name, i.position))
    return [{"method": name, "instruction": at, "backend": backend} for name, at, backend in rows]


def _adjacent(calls: list[Cells]) -> list[Cells]:
    """Return the calls that follow one of the same backend, with no instruction between them."""
    return [
        call
        for before, call in pairwise(calls)
        if (before["backend"], before["instruction"] + 1) == (call["backend"], call["instruction"])
    ]


def _by_setting(
    overview: Overview, whole: Cells, calls: list[Cells], adjacent: list[Cells]
) -> Finding:
    fix = "Pass `partitioner=` one partitioner for the backend, which takes all these operators."
    if adjacent[0]["backend"] == "XnnpackBackend":
        fix = (
            "Lower it with a single `XnnpackPartitioner()`, and without `per_op_mode=True`, "
            "which is for comparing each operator's values."
        )
    words = (
        f", and {len(adjacent):,} of them follow another with no operator in between, so the "
        "partitioner's settings divide it."
    )
    return _finding(overview, whole, calls, words, fix, False, len(adjacent) / len(calls))


def _by_fallbacks(overview: Overview, whole: Cells, calls: list[Cells], count: int) -> Finding:
    own = [r for r in ranked_causes(overview) if r["method"] == whole["method"] and r["_splitting"]]
    root = own[0] if is_notable(own[0]) else max(own, key=lambda r: (r["max_merges"], r["_gaps"]))
    words = f" by {described(root).rstrip(',')}."
    if len(own) > 1:
        effect = f"could remove {root['max_merges']:,} of those delegates"
        if not root["max_merges"]:
            effect = "is not enough, since two merge only when all between them are gone"
        words = f", with {count:,} fallbacks between them. Fixing {described(root)} {effect}."
    between = (r for r in each_once(overview) if r["method"] == whole["method"] and r["_gaps"])
    if chosen := next((row for row in between if row["kind"] == CUSTOM), None):
        words += f" Custom kernels, such as {chosen['op']}, will still divide it."
    # The calls' overhead is worth acting on only as far as this fix would merge them.
    part = root["max_merges"] / max(len(calls), 1)
    finding = _finding(overview, whole, calls, words, root["fix"], is_notable(root), part)
    operators = (base_name(root["op"] or ""),)
    return finding._replace(module=root["module"], source=root["source"], operators=operators)


def _finding(
    overview: Overview,
    whole: Cells,
    calls: list[Cells],
    words: str,
    fix: str,
    is_action: bool,
    part: float,
) -> Finding:
    """Word the finding, whose `fix` would remove at most `part` of the calls.

    Unless `is_action`, it is a fact if the run shows that those calls cost little.
    """
    delegates = whole["delegated_subgraphs"]  # A record lists none that are in branches.
    parts = "several" if delegates is None else f"{delegates:,}"
    words = f"The method {whole['method']} is split into {parts} delegates{words}"
    overhead = _overhead(overview, whole["method"], calls)
    share = overhead and overhead["typical_share_pct"]
    if overhead:
        words += f" Outside their operators, its delegate calls take {time_of(overview, overhead)}."
    finding = Finding(
        "fragmentation",
        words,
        whole["method"],
        amount=delegates,
        unit="delegates",
        details=details("delegation", overview.model, "--by", "delegate"),
        share_pct=share or None,
    )
    if is_action or (part and not overhead) or part * (share or 0) >= NOTABLE_PCT:
        return finding._replace(fix=fix)
    return finding._replace(stake=Stake.FACT, summary=f"{parts} delegates")


def _overhead(overview: Overview, method: str, calls: list[Cells]) -> Cells | None:
    """Return the time that the calls take outside their operators, if the run measured it."""
    whole = next((row for row in slowest_methods(overview) if row["method"] == method), None)
    if whole is None or not median_of(whole)["amount"]:  # A stopped clock gives 0.
        return None
    _, run = choose_run(overview.connection, overview.name, None)
    parts = shared(Recording, overview.connection, run).by_phase()
    [recording] = (part for part in parts if part.phase == whole.get("phase"))
    times = shared(GroupTimes, shared(Measurements, recording, ALL_ITERATIONS))
    found = [times.overhead(method, call["instruction"]) for call in calls]
    if not (events := [event for own in found for event in own or ()]):
        return None
    [figures] = times.of_events(method, [events])
    return whole | figures | {"_has_estimates": False}
