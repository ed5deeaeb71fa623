"""The options of a comparison, checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from etdb.errors import UsageError
from etdb.options import require_choice
from etdb.queries.choice import check_warmup_and_depth
from etdb.queries.diff import DEFAULT_WARMUP, DIFF_BY
from etdb.queries.folding import require_foldable
from etdb.text.arguments import option
from etdb.timing.selection import IterationSelection


@dataclass(frozen=True)
class DiffOptions:
    by: str
    method: str | None
    warmup: int
    depth: int | None
    fail_above: float | None
    iterations: str | int | Sequence[int] | None = None
    strict: bool = False
    phase: str | None = None
    fold: bool = False

    def __post_init__(self) -> None:
        require_choice("by", self.by, DIFF_BY)
        check_warmup_and_depth(self.warmup, self.depth, self.by)
        if self.fold:
            require_foldable(self.by, ["module"])
        if self.fail_above is not None and not 0 <= self.fail_above < math.inf:
            raise UsageError(
                f"{option('fail_above')} is a percentage of 0 or more, not {self.fail_above}"
            )
        if self.strict and self.fail_above is None:
            raise UsageError(
                f"{option('strict')} needs a limit; give one with {option('fail_above')}"
            )

    def selection(self, has_cold_start: bool = True) -> IterationSelection:
        """Return the samples to use.

        The default warmup is for a cold start, which a prefill is not. `iterations` overrides it.
        """
        is_unwanted = self.iterations is not None or not has_cold_start
        warmup = 0 if is_unwanted and self.warmup == DEFAULT_WARMUP else self.warmup
        return IterationSelection.parse(warmup, self.iterations)
