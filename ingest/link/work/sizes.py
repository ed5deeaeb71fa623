"""Turn a graph's symbolic shapes into numbers, for one call or at their upper bounds."""

import math
from collections.abc import Mapping

from etdb.ingest.link.quantizers.flow import StageValue
from etdb.values.literals import parse_shape
from etdb.values.sizes import size_at

#: The key, among a call's symbols, of the cache position of its first token.
POSITION = "cache position"


class UnknownSizeError(LookupError):
    """A tensor has no stored shape, or a size with no upper bound."""


class Sizes:
    def __init__(self, known: Mapping[str, int], bounds: Mapping[str, int]) -> None:
        self._known, self._with_bounds = known, {**bounds, **known}
        self._shapes: dict[str | None, tuple[tuple[int, ...] | None, bool]] = {}
        #: Set whenever an upper bound stands in for a size. The caller clears it.
        self.used_bound = False

    def shape(self, value: StageValue | None) -> tuple[int, ...]:
        text = value.shape_text if value else None
        if text not in self._shapes:
            self._shapes[text] = self._evaluate(text)
        shape, is_bound = self._shapes[text]
        self.used_bound |= is_bound
        if shape is None:
            raise UnknownSizeError(text)
        return shape

    def elements(self, value: StageValue | None) -> int:
        return math.prod(self.shape(value))

    def position(self, bound: int) -> int:
        self.used_bound |= POSITION not in self._known
        return self._known.get(POSITION, bound)

    def _evaluate(self, text: str | None) -> tuple[tuple[int, ...] | None, bool]:
        if (declared := parse_shape(text)) is None:
            return None, False
        is_bound = any(size_at(size, self._known) is None for size in declared)
        sizes = [size_at(size, self._with_bounds) for size in declared]
        valid = tuple(size for size in sizes if size is not None and size >= 0)
        return valid if len(valid) == len(sizes) else None, is_bound
