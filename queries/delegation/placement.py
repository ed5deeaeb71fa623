"""Where each method's nodes run, read from the views `build_method` and `operator_placement`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import warn
from etdb.queries.catalog.builds import read_methods
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row, quick_rows
from etdb.store.sharing import shared
from etdb.store.views import view
from etdb.text.numbers import counted
from etdb.text.words import joined
from etdb.values.operator_kinds import BOOKKEEPING, CUSTOM, FUSED, KINDS, ORDINARY, kernel_library


class Counts(NamedTuple):
    """Nodes inside and outside delegates; None where the files do not say."""

    delegated: int | None = 0
    non_delegated: int | None = 0

    def plus(self, other: Counts) -> Counts:
        return Counts(*(total(pair) for pair in zip(self, other, strict=True)))

    @property
    def delegated_pct(self) -> float | None:
        whole = total(self)
        return 100 * (self.delegated or 0) / whole if whole else None


_UNKNOWN = Counts(None, None)
#: What to count some nodes under, how many they are, and the row with their placement.
_Nodes = tuple[str, int, Row]


def total(numbers: Iterable[int | None]) -> int | None:
    """Return the sum, or None if any term is None."""
    known = list(numbers)
    return None if None in known else sum(number or 0 for number in known)


class Placement:
    """Where one method's operators run. Details are read when they are first needed."""

    def __init__(self, connection: sa.Connection, totals: Row) -> None:
        self._connection = connection
        self.totals = totals
        self.id: int = totals.method_id
        self.name: str = totals.method
        self.has_program: bool = totals.has_program
        self.has_graph = totals.stage is not None
        self.subgraphs: int | None = totals.delegates
        self.counts = Counts(totals.delegated, totals.non_delegated)

    @cached_property
    def operators(self) -> Sequence[Row]:
        """Its rows of `operator_placement` in graph order. `path` is the module's bare path."""
        placed, o = view("operator_placement"), s.operator.c
        own = (c for c in placed.c if c.name not in ("model", "method", "model_id", "method_id"))
        query = (
            sa.select(*own, o.stage_id, o.scope_id, o.delegate_id, o.module.label("path"))
            .join_from(placed, s.operator, o.id == placed.c.operator_id)
            .where(placed.c.method_id == self.id)
        )
        # They are nearly in order, which Python's sort makes use of, and SQLite's does not.
        return sorted(quick_rows(self._connection, query), key=lambda op: op.position)

    @cached_property
    def has_unplaced(self) -> bool:
        """Whether the files leave the placement of any operator unknown."""
        return any(row.is_delegated is None for _, _, row in self._nodes_by_kind)

    @cached_property
    def delegates(self) -> Sequence[Row]:
        query = (
            sa.select(s.delegate, s.instruction.c.position.label("instruction"))
            .outerjoin(s.instruction, s.instruction.c.delegate_id == s.delegate.c.id)
            .where(s.delegate.c.method_id == self.id)
        )
        return quick_rows(self._connection, query.order_by(s.delegate.c.position))

    @cached_property
    def kernels(self) -> Counter[str | None]:
        """Its CPU instructions, counted by kernel."""
        i = s.instruction.c
        query = sa.select(i.kernel).where(i.method_id == self.id, i.kind == "kernel")
        return Counter(self._connection.scalars(query))

    @cached_property
    def kernel_library(self) -> str | None:
        """The optimised kernels that it calls in place of a delegate, such as Cortex-M's."""
        if self.delegates:
            return None
        return kernel_library([*self.kernels, *(op.op for op in self.operators)])

    def counts_by(self, key: Callable[[Row, bool], str]) -> dict[str, Counts]:
        """Count the graph's nodes under `key(operator, is_getitem)`, without delegates' outputs.

        This is for keys other than the node's type, by which the view `delegation` counts.
        """
        return _counts(
            (key(op, is_getitem), count, op)
            for op in self.operators
            for is_getitem, count in ((False, 1), (True, op.getitem_count))
            if count
        )

    def on_cpu_by(self, key: Callable[[Row], str]) -> dict[str, int | None]:
        """Count the non-delegated operators under `key(operator)`, without `getitem` nodes."""
        return _on_cpu(self.counts_by(lambda op, is_getitem: "" if is_getitem else key(op)))

    @cached_property
    def on_cpu_by_kind(self) -> dict[str, int | None]:
        """Its rows of the view `fallback`, counted by kind; None where there may be more.

        A kernel library's passes may add portable kernels, which count though they are no rows.
        """
        if not self.has_graph:
            kernels = self._kernels_by_kind()
            return {kind: kernels[kind] if self.has_program else None for kind in KINDS}
        counts = _on_cpu(_counts(self._nodes_by_kind))
        if self.has_program and self.kernel_library:
            counts[ORDINARY] = self._kernels_by_kind(with_write_backs=False)[ORDINARY]
        return {kind: counts.get(kind, 0) for kind in KINDS}

    @cached_property
    def _nodes_by_kind(self) -> list[_Nodes]:
        """The nodes of each kind and placement, as SQL counts them. A `getitem` has the kind ''."""
        c = view("operator_placement").c
        alike = c.kind, c.is_delegated, c.tie_group, c.tie_delegated_count
        totals = sa.func.count().label("operators"), sa.func.sum(c.getitem_count).label("getitems")
        query = sa.select(*alike, *totals).where(c.method_id == self.id).group_by(*alike)
        rows = quick_rows(self._connection, query)
        getitems = [("", int(row.getitems), row) for row in rows if row.getitems]
        return [(row.kind or ORDINARY, row.operators, row) for row in rows] + getitems

    def _kernels_by_kind(self, with_write_backs: bool = True) -> Counter[str]:
        i = s.instruction.c
        query = sa.select(i.kernel_kind).where(i.method_id == self.id, i.kind == "kernel")
        if not with_write_backs:
            query = query.where(i.write_back_of_id.is_(None))
        return Counter(self._connection.scalars(query))


def _counts(nodes: Iterable[_Nodes]) -> dict[str, Counts]:
    untied: Counter[tuple[str, bool | None]] = Counter()
    ties: dict[tuple[int, int], Counter[str]] = defaultdict(Counter)
    for name, count, op in nodes:
        if op.tie_group is None:
            untied[name, op.is_delegated] += count
        else:
            ties[op.tie_group, op.tie_delegated_count][name] += count
    counts: dict[str, Counts] = defaultdict(Counts)
    for (name, is_delegated), count in untied.items():
        known = Counts(count, 0) if is_delegated else Counts(0, count)
        counts[name] = counts[name].plus(_UNKNOWN if is_delegated is None else known)
    for (_, delegated), members in ties.items():
        split = Counts(delegated, members.total() - delegated)
        for name in members:
            counts[name] = counts[name].plus(split if len(members) == 1 else _UNKNOWN)
    return counts


def _on_cpu(counts: Mapping[str, Counts]) -> dict[str, int | None]:
    return {name: found.non_delegated for name, found in counts.items() if name}


def total_by_kind(methods: Iterable[Placement]) -> dict[str, int | None]:
    counts = [method.on_cpu_by_kind for method in methods]
    return {kind: total(own[kind] for own in counts) for kind in KINDS}


def describe_kinds(counts: Mapping[str, int | None]) -> str:
    """Put known counts by kind into words: `5 fallbacks and 2 custom kernels`."""
    words = [counted(counts[ORDINARY] or 0, "fallback")]
    if custom := counts[CUSTOM]:
        words.append(counted(custom, "custom kernel"))
    if bookkeeping := counts[BOOKKEEPING]:
        words.append(f"{bookkeeping:,} for asserts and sizes")
    if fused := counts[FUSED]:
        words.append(f"{fused:,} fused into those kernels")
    return joined(words)


def total_counts(methods: Iterable[Placement]) -> Counts:
    return reduce(Counts.plus, (method.counts for method in methods), Counts())


def read_placements(
    connection: sa.Connection, name: str | None, method: str | None
) -> list[Placement]:
    """Return the methods that compute, or the one that is asked for."""
    model, _ = names.find(connection, name)
    names.methods_of(connection, model.id, method)  # Rejects an unknown method.
    found = placements_of(connection, model.id, method)
    if not found:
        raise NoDataError(
            f"nothing says how model {model.name!r} was lowered; load its ETRecord or its .pte"
        )
    return [one for one in found if one.totals.has_work] or found


def placements_of(
    connection: sa.Connection, model_id: int, method: str | None = None
) -> list[Placement]:
    """Return the methods that a graph or a program describes, and warn of doubtful counts."""
    rows = [row for row in read_methods(connection, [model_id]) if method in (None, row.method)]
    notes = sa.select(s.stage.c.note).where(s.stage.c.is_linked)
    for row in rows:
        if note := connection.scalar(notes.where(s.stage.c.method_id == row.method_id)):
            warn(f"in {row.method}, {note}; these are the counts of the graph as recorded")
        if row.stage == "final":
            warn(
                f"{row.method} is counted at the final stage, where redundant nodes are gone; "
                "load the lowered graph or the ETRecord to count those too"
            )
    return [shared(Placement, connection, row) for row in rows]
