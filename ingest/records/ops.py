"""A stored graph's operators, in the form that the link step and the backends work on."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct, field

Shape = tuple[int | str, ...]


class Op(Struct, eq=False):
    """An operator of the linked stage."""

    id: int
    name: str
    op: str  # For an auto_functionalized node, the operator that it wraps.
    handle: int | None
    getitem_count: int
    arguments: str = "{}"  # Read only if it calls a graph.
    is_wrapped: bool = False
    buffer_id: int | None = None  # The value of the first buffer that it reads.
    sizes: Shape | None = None  # Of its first result; they may be symbolic.
    shape: Shape | None = None  # Of its first result, if that is fixed.
    inputs: list[tuple[Op, int]] = field(default_factory=list)  # Producers, and the values read.
    scopes: list[Scope] = field(default_factory=list)

    @property
    def body(self) -> Scope | None:
        """The graph that it hands to a backend, if it is a delegate call."""
        return self.scopes[0] if self.scopes and self.scopes[0].backend else None


class Scope(Struct, eq=False):
    """The root, a branch or a delegate's body."""

    backend: str | None
    ops: list[Op] = field(default_factory=list)
    returned: list[tuple[Op, int]] = field(default_factory=list)
    #: For each buffer or input that it mutates, the producer of the new value, and its shape.
    mutations: list[tuple[Op | None, Shape | None]] = field(default_factory=list)

    def all_ops(self) -> list[Op]:
        """Return the operators in order, each followed by those of its nested scopes."""
        found = []
        for op in self.ops:
            found.append(op)
            for scope in op.scopes:
                found += scope.all_ops()
        return found


def group_by_handle(ops: Sequence[Op]) -> dict[int | None, list[Op]]:
    groups: dict[int | None, list[Op]] = {}
    for op in ops:
        groups.setdefault(op.handle, []).append(op)
    return groups
