"""A TOSA graph, which Arm's backends compile from: in a delegate, or as a .tosa file."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct


class TosaTensor(NamedTuple):
    name: str
    dtype: str | None = None  # In TOSA's words, as "INT8". None for a shape, which is no tensor.
    shape: tuple[int, ...] | None = None


class TosaOperator(NamedTuple):
    op: str  # As "CONV2D".
    inputs: tuple[TosaTensor, ...]
    outputs: tuple[TosaTensor, ...]
    location: str | None = None  # Free text. ExecuTorch's debug mode TOSA puts JSON here.
    calls: tuple[str, ...] = ()  # The blocks that a COND_IF or a WHILE_LOOP runs.


class TosaBlock(Struct):
    name: str
    operators: list[TosaOperator]
    inputs: tuple[TosaTensor, ...]
    outputs: tuple[TosaTensor, ...]


class Tosa(Struct):
    version: str  # As "1.0".
    blocks: list[TosaBlock]  # The main one first.

    @property
    def operators(self) -> list[TosaOperator]:
        """Those of every block, in the file's order."""
        return [operator for block in self.blocks for operator in block.operators]
