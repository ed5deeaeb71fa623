"""What linking found out about where each method's nodes run, counted as ExecuTorch counts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.notes import warn
from etdb.options import DELEGATE_CALL
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row

#: `to_executorch()` adds a copy for each buffer that is written back. No earlier graph has one.
ADDED_AT_LAST = (DELEGATE_CALL, "aten.copy_.default")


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


def total(numbers: Iterable[int | None]) -> int | None:
    """The sum, which is unknown if any term is."""
    known = list(numbers)
    return None if None in known else sum(number or 0 for number in known)


@dataclass
class Placement:
    """One method."""

    name: str
    has_program: bool
    has_graph: bool
    operators: Sequence[Row]
    delegates: Sequence[Row]
    kernels: Counter[str | None]  # Its CPU instructions, by kernel.

    @property
    def computes(self) -> bool:
        """False for a method that only returns a constant, or of which nothing is known."""
        return self.has_graph or bool(self.delegates or self.kernels)

    @property
    def subgraphs(self) -> int | None:
        """The maps do not list the delegates in branches, nor does a record that has no maps."""
        is_complete = self.has_program or not any(
            op.is_delegated is None and (op.branch or not (self.delegates or self.kernels))
            for op in self.operators
        )
        return len(self.delegates) if is_complete else None

    @property
    def delegate_outputs(self) -> int | None:
        """Each is read through a getitem, which counts as a node outside the delegates."""
        return None if self.subgraphs is None else total(d.output_count for d in self.delegates)

    def counts(self) -> Counts:
        listed = None if self.subgraphs is None else total(d.node_count for d in self.delegates)
        if not self.has_graph:
            return Counts(listed, None)
        nodes = sum(1 + op.getitem_count for op in self.operators)
        placed = self.counts_by(lambda op, is_getitem: "").get("", Counts()).delegated
        delegated = placed if listed is None else listed
        if delegated is None or self.delegate_outputs is None or placed not in (None, delegated):
            return Counts(delegated, None)
        return Counts(delegated, nodes - delegated + self.delegate_outputs)

    def counts_by(self, key: Callable[[Row, bool], str]) -> dict[str, Counts]:
        """Count the graph's nodes under `key(operator, is_getitem)`, without delegates' outputs."""
        counts: dict[str, Counts] = defaultdict(Counts)
        ties: dict[tuple[int, int], list[str]] = defaultdict(list)
        known = {True: Counts(1, 0), False: Counts(0, 1), None: Counts(None, None)}
        for op in self.operators:
            for name in [key(op, False), *[key(op, True)] * op.getitem_count]:
                if op.tie_group is None:
                    counts[name] = counts[name].plus(known[op.is_delegated])
                else:
                    ties[op.tie_group, op.tie_delegated_count].append(name)
        for (_, delegated), members in ties.items():
            split = Counts(delegated, len(members) - delegated)
            for name in set(members):
                counts[name] = counts[name].plus(split if len(set(members)) == 1 else known[None])
        return counts


def read_placements(
    connection: sa.Connection, name: str | None, method: str | None
) -> list[Placement]:
    """The methods that compute, or the one that is asked for."""
    model, _ = names.find(connection, name)
    found = [
        read_placement(connection, row) for row in names.methods_of(connection, model.id, method)
    ]
    computing = [one for one in found if one.computes]
    if not computing and not any(one.has_program for one in found):
        raise UsageError(
            f"nothing says how model {model.name!r} was lowered; load its ETRecord or its .pte"
        )
    return computing or found


def read_placement(connection: sa.Connection, method: Row) -> Placement:
    o = s.operator.c
    stages = sa.select(s.stage).where(s.stage.c.method_id == method.id, s.stage.c.is_linked)
    stage = connection.execute(stages).first()
    stage_id = stage and stage.id
    is_final = stage is not None and stage.name == "final"
    if stage is not None and stage.note:
        warn(f"in {method.name}, {stage.note}; these are the counts of the graph as recorded")
    if is_final:
        warn(
            f"{method.name} is counted at the final stage, where redundant nodes are gone; "
            "load the lowered graph or the ETRecord to count those too"
        )
    operators = (
        sa.select(s.operator, s.source.c.file, s.source.c.line)
        .outerjoin(s.source)
        .where(o.stage_id == stage_id, o.op.not_in(ADDED_AT_LAST if is_final else [DELEGATE_CALL]))
        .order_by(o.position)
    )
    delegates = (
        sa.select(s.delegate, s.instruction.c.position.label("instruction"))
        .outerjoin(s.instruction, s.instruction.c.delegate_id == s.delegate.c.id)
        .where(s.delegate.c.method_id == method.id)
        .order_by(s.delegate.c.position)
    )
    kernels = sa.select(s.instruction.c.kernel).where(
        s.instruction.c.method_id == method.id, s.instruction.c.kind == "kernel"
    )
    return Placement(
        method.name,
        method.program_id is not None,
        stage_id is not None,
        connection.execute(operators).all(),
        connection.execute(delegates).all(),
        Counter(connection.scalars(kernels)),
    )
