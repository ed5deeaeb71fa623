"""The options of a comparison, checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from etdb.errors import UsageError
from etdb.options import require_choice
from etdb.queries.choice import check_warmup_and_depth
from etdb.queries.diff import DEFAULT_WARMUP, DIFF_BY, DIFF_OF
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
    of: str = "time"

    def __post_init__(self) -> None:
        require_choice("of", self.of, DIFF_OF)
        require_choice("by", self.by, DIFF_BY)
        if self.of != "time":
            self._refuse_options_of_times()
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

    def _refuse_options_of_times(self) -> None:
        of = option("of", self.of)
        if self.by != "module":
            raise UsageError(f"{of} has a row for each module; leave out {option('by', self.by)}")
        if self.of == "size" and self.method is not None:
            raise UsageError(
                f"{of} compares whole files, whose methods share weights; leave out "
                f"{option('method', self.method)}"
            )
        warmup = None if self.warmup == DEFAULT_WARMUP else self.warmup
        given = {"warmup": warmup, "iterations": self.iterations, "phase": self.phase}
        for keyword, value in given.items():
            if value is not None:
                raise UsageError(
                    f"{of} compares builds, not runs; leave out {option(keyword, value)}"
                )

    def selection(self, has_cold_start: bool = True) -> IterationSelection:
        """Return the samples to use.

        The default warmup is for a cold start, which a prefill is not. `iterations` overrides it.
        """
        is_unwanted = self.iterations is not None or not has_cold_start
        warmup = 0 if is_unwanted and self.warmup == DEFAULT_WARMUP else self.warmup
        return IterationSelection.parse(warmup, self.iterations)
