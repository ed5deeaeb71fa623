"""What a comparison of sizes and one of RAM both give."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from etdb.queries.diff.builds import Change
from etdb.queries.diff.footprint.layers import Holding, LayerChange, compare_layers, total
from etdb.store.folding import Folding
from etdb.store.labels import module_label

#: What can explain a change, besides a kind of part of the RAM.
MORE_BLOCKS, PRECISION, DUPLICATES, WEIGHTS = "blocks", "precision", "duplicates", "weights"


class GrowthCause(NamedTuple):
    kind: str
    #: Follows "because".
    clause: str


class Footprints(NamedTuple):
    """The bytes of two builds. Each pair is the base's and then the new build's."""

    #: What is compared, in a sentence, and as the `what` of its change.
    subject: str
    what: str
    names: tuple[str, str]
    holdings: tuple[Sequence[Holding], Sequence[Holding]]
    #: Why a total is unknown, if one is.
    unknown: str | None
    #: The changes that explain that of the whole.
    changes: Sequence[Change]
    #: Given the change of the whole, returns what explains at least half of it.
    cause: Callable[[int], GrowthCause | None]
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    #: A bound on the new build's bytes that `holdings` leaves out.
    allowance: int = 0

    @property
    def totals(self) -> tuple[int | None, int | None]:
        return total(self.holdings[0]), total(self.holdings[1])

    def rows(self, depth: int | None = None, folding: Folding | None = None) -> list[LayerChange]:
        fold = (folding or Folding({})).fold
        return compare_layers(*self.holdings, lambda module: module_label(fold(module), depth))
