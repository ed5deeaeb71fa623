"""The values that one iteration recorded, as a tree of calls.

Ingest, the store and the comparison all use these types, so the same code compares msprobe dumps,
eager captures, device runs and replayed graphs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct, field

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Statistics(NamedTuple):
    """Statistics of all elements, so each may be NaN or infinite. None if it was not recorded."""

    max: float | None = None
    min: float | None = None
    mean: float | None = None
    norm: float | None = None


NOT_RECORDED = Statistics()
#: Make `Statistics` from a tuple. Called for every tensor, and 3 times as fast as the constructor.
as_statistics: Callable[[Iterable[float | None]], Statistics] = partial(tuple.__new__, Statistics)


class CallValue(Struct, eq=False):
    """One input, parameter, output or gradient of a call."""

    name: str  # In full, such as "Functional.linear.0.forward.input.1".
    role: str  # input, parameter, output or gradient
    dtype: str  # As "float32"; for a scalar "int", "float", "bool", "str" and so on.
    shape: tuple[int, ...] | None = None  # None for a scalar.
    literal: str | None = None  # A scalar, as text.
    statistics: Statistics = NOT_RECORDED
    requires_grad: bool | None = None
    checksum: str | None = None
    content_hash: str | None = None  # Of the elements, where they are known.
    #: Returns the elements, if they were recorded. Raises `EtdbError` if their file is gone.
    read: Callable[[], NDArray[Any]] | None = None
    missing: str | None = None  # Why there are no elements, although there should be.
    is_unread: bool = False  # An output that nothing reads, and so is not compared.
    tensor_id: int | None = None


class CallNode(Struct, eq=False):
    """One call of a module or an operator, or a group of calls."""

    name: str  # Unique in its snapshot.
    kind: str  # root, module, gradients, collection or operator
    parent: CallNode | None = None
    children: list[CallNode] = field(default_factory=list)
    module: str = ""  # The path of the module that it is, or is in.
    op: str | None = None  # A module's class, or an operator such as "Functional.linear".
    is_backward: bool = False
    values: list[CallValue] = field(default_factory=list)  # In order within each role.
    source: str | None = None  # "file:line"
    code: str | None = None
    graph_id: int | None = None
    operator_id: int | None = None


class Snapshot(Struct, eq=False):
    iteration: int  # msprobe's step.
    rank: int | None
    root: CallNode
    #: All but the root, in order of completion: a module or collection follows its children.
    nodes: list[CallNode]
    iteration_id: int | None = None
    method: str | None = None  # Only for a device's run.
