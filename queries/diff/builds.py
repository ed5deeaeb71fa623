"""Compare the delegates, fallbacks, size and memory of two builds. No run is needed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from etdb.notes import note
from etdb.queries.catalog.builds import loaded_bytes, read_methods
from etdb.queries.delegation.placement import Placement, placements_of
from etdb.store.folding import Folding
from etdb.store.rows import Row
from etdb.text.numbers import number
from etdb.values.operator_kinds import BOOKKEEPING, ORDINARY


class Change(NamedTuple):
    """One figure on both sides. None is unknown."""

    what: str
    base: float | None
    new: float | None

    @property
    def line(self) -> str:
        base, new = ("unknown" if n is None else number(n) for n in (self.base, self.new))
        return f"{self.what}: {base} -> {new}"


class Pair(NamedTuple):
    """A method's name on each side; None where that side lacks it."""

    base: str | None
    new: str | None

    @property
    def name(self) -> str:
        return self.new or self.base or ""


def pair_methods(base: Collection[str], new: Collection[str]) -> list[Pair]:
    """Pair methods by name. If each side has only one, pair those whatever their names."""
    if len(base) == len(new) == 1:
        return [Pair(*base, *new)]
    return [
        Pair(name if name in base else None, name if name in new else None)
        for name in sorted({*base, *new})
    ]


def chosen_pairs(
    pairs: Sequence[Pair], method: str | None, already: Collection[Pair] = ()
) -> list[Pair]:
    """Return the pairs that `method` selects, and note renamed ones that are not in `already`."""
    chosen = [pair for pair in pairs if method is None or method in pair]
    for pair in chosen:
        if None not in pair and pair.base != pair.new and pair not in already:
            note(f"comparing {pair.base} with {pair.new}, as each side has only that method")
    return chosen


class Build:
    """The methods of one side's model."""

    def __init__(self, connection: sa.Connection, model: Row) -> None:
        self.model = model
        methods = placements_of(connection, model.id)
        #: Those that are known to compute, by name.
        self.working = {one.name: one for one in methods if one.totals.has_work}
        #: Those that only return a constant, as an LLM's metadata does.
        self.constant = {one.name for one in methods if one.has_program} - self.working.keys()


def gains_cpu_work(base: Build, new: Build, pair: Pair) -> bool:
    """Return whether the new build is known to run some operator on the CPU more often."""
    before, after = base.working.get(pair.base or ""), new.working.get(pair.new or "")
    if before is None or after is None:
        return False
    if before.has_program and after.has_program:
        return bool(after.kernels - before.kernels)
    return (after.counts.non_delegated or 0) > (before.counts.non_delegated or 0)


def build_changes(
    base: Mapping[str, Placement],
    new: Mapping[str, Placement],
    pairs: Sequence[Pair],
    folding: Folding,
) -> list[Change]:
    """Return each method's totals, changed or not, then the fallbacks added or removed."""
    totals: list[Change] = []
    details: list[Change] = []
    for pair in pairs:
        if pair.base is None or pair.new is None:
            what = f"methods called {pair.name}"
            totals.append(Change(what, int(pair.new is None), int(pair.base is None)))
            continue
        before, after = base[pair.base], new[pair.new]
        totals.append(Change(f"delegates in {pair.name}", before.subgraphs, after.subgraphs))
        totals.append(Change(f"fallbacks in {pair.name}", _total(before), _total(after)))
        if before.has_graph and after.has_graph:
            ordinary = [side.on_cpu_by_kind[ORDINARY] for side in (before, after)]
            if ordinary != [_total(before), _total(after)]:
                totals.append(Change(f"ordinary fallbacks in {pair.name}", *ordinary))
            changes = _fallback_changes(before, after, folding)
        elif before.has_program and after.has_program:
            counts = before.kernels.total(), after.kernels.total()
            totals.append(Change(f"CPU kernels in {pair.name}", *counts))
            changes = _differing("CPU kernel", before.kernels, after.kernels)
        else:
            continue
        suffix = f" of {pair.name}" if len(pairs) > 1 else ""
        details += [change._replace(what=change.what + suffix) for change in changes]
    # A new fallback is the likeliest cause of a slowdown.
    return totals + sorted(details, key=lambda change: (change.base or 0) >= (change.new or 0))


def size_change(connection: sa.Connection, base: Row, new: Row) -> Change | None:
    """Return the size of both builds, if either has a program."""
    sizes = [loaded_bytes(connection, model.id) for model in (base, new)]
    return None if sizes == [None, None] else Change("size in bytes", *sizes)


def memory_changes(
    connection: sa.Connection, base: Row, new: Row, method: str | None
) -> Iterator[Change]:
    """Yield each method's planned memory in both builds."""
    planned = [row for row in read_methods(connection, [base.id, new.id]) if row.planned_bytes]
    before, after = (
        {row.method: row.planned_bytes for row in planned if row.model_id == model.id}
        for model in (base, new)
    )
    for pair in pair_methods(before, after):
        if method is None or method in pair:
            what = f"planned memory of {pair.name} in bytes"
            yield Change(what, before.get(pair.base or ""), after.get(pair.new or ""))


def _total(method: Placement) -> int | None:
    return method.on_cpu_by(lambda op: "all").get("all", 0) if method.has_graph else None


def _fallback_changes(base: Placement, new: Placement, folding: Folding) -> Iterator[Change]:
    """Yield the changes by operator type and module. Those of asserts and the like come last."""

    def key(op: Row) -> str:
        return f"{op.op_type} in {folding.fold(op.module)}"

    minor = {
        f"fallback {key(op)}"
        for side in (base, new)
        for op in side.operators
        if op.kind == BOOKKEEPING
    }
    changes = _differing("fallback", base.on_cpu_by(key), new.on_cpu_by(key))
    yield from sorted(changes, key=lambda change: change.what in minor)


def _differing(
    noun: str, base: Mapping[Any, int | None], new: Mapping[Any, int | None]
) -> Iterator[Change]:
    """Yield the counts that differ, skipping any that is unknown on either side."""
    for name in sorted(filter(None, {*base, *new})):
        before, after = base.get(name, 0), new.get(name, 0)
        if before != after and None not in (before, after):
            yield Change(f"{noun} {name}", before, after)
