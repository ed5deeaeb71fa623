"""The operations of a program in MIL, Core ML's intermediate language."""

from typing import NamedTuple

from etdb.ingest.decoding.span import Span


class MilType(NamedTuple):
    dtype: str | None = None  # As MIL spells it, such as fp16.
    shape: tuple[int, ...] | None = None  # None if a size is known only when it runs.


class InWeightFile(NamedTuple):
    path: str  # Begins with @model_path, the folder of the program's own file.
    offset: int  # Of the record that says where its bytes are.


class Literal(NamedTuple):
    """A tensor that is given by its value, in a weight file or in the program itself."""

    type: MilType
    data: InWeightFile | Span


class Operation(NamedTuple):
    op: str
    outputs: list[str]
    type: MilType  # Of its first output.
    #: Its inputs and attributes by parameter, each another operation's output or a literal.
    arguments: list[tuple[str, str | Literal]]

    @property
    def is_constant(self) -> bool:
        """Whether it only gives a weight, as stored or after decompressing it."""
        return self.op == "const" or self.op.startswith("constexpr_")
