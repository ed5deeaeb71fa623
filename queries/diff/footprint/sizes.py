"""Divide a build's files among its layers, and say why two builds' sizes differ."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial

import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.queries.catalog.builds import read_build
from etdb.queries.diff.builds import Change
from etdb.queries.diff.footprint.comparison import DUPLICATES, PRECISION, Footprints, GrowthCause
from etdb.queries.diff.footprint.layers import Holding
from etdb.queries.size.duplicates import find_duplicates
from etdb.queries.size.stored_types import stored_types
from etdb.store.ranges import Range, read_missing, read_ranges
from etdb.store.rows import Row
from etdb.text.numbers import counted
from etdb.text.words import joined

_BITS = re.compile(r"[a-z]+(\d+)")
_IN_EVERY_FILE = ("header", "tables", "padding")


def compare_sizes(connection: sa.Connection, base: Row, new: Row) -> Footprints:
    before, after = _BuildSize(connection, base), _BuildSize(connection, new)
    lacking = {side.name: len(side.missing) for side in (before, after) if side.missing}
    unknown = " and ".join(
        f"{name} reads {counted(count, 'weight')} from a .ptd that is not loaded"
        for name, count in lacking.items()
    )
    return Footprints(
        "the size",
        "size in bytes",
        (base.name, new.name),
        (before.holdings(), after.holdings()),
        unknown or None,
        [] if unknown else list(_changes(before, after)),
        partial(_cause, before, after),
    )


class _BuildSize:
    def __init__(self, connection: sa.Connection, model: Row) -> None:
        if read_build(connection, model.id).loaded_bytes is None:
            raise NoDataError(f"model {model.name!r} has no program; load its .pte")
        self._connection, self._model_id = connection, model.id
        self.name: str = model.name
        self._ranges = read_ranges(connection, model.id)
        self.missing = read_missing(connection, model.id, self._ranges)

    def holdings(self) -> list[Holding]:
        found = [*map(_holding, self._ranges), *(Holding(None, m.modules) for m in self.missing)]
        if self.missing:
            found += [Holding(None, label=f"({kind})") for kind in _IN_EVERY_FILE]
        if not all(item.modules for item in self.missing):  # Any layer may have more.
            found = [each._replace(modules=()) for each in found]
        return found

    @cached_property
    def by_dtype(self) -> Counter[str]:
        """The bytes of the weights of each type; empty if over a tenth are of no known type."""
        types = stored_types(self._connection, self._model_id, self._ranges)
        sizes = Counter[str]()
        for item in self._ranges:
            if item.id in types:
                sizes[types[item.id]] += item.size
        weights = sum(item.size for item in self._ranges if _holding(item).label is None)
        return sizes if sizes.total() >= 0.9 * weights else Counter()

    @cached_property
    def repeated(self) -> int:
        found = find_duplicates(self._connection, self._model_id, self._ranges)
        return sum(duplicate.wasted for duplicate in found)


def _holding(item: Range) -> Holding:
    # A blob that cannot be read holds its layers' weights too.
    is_opaque = item.kind == "delegate" and item.part in (None, "weights")
    if item.modules or item.is_weight or is_opaque:
        return Holding(item.size, item.modules)
    return Holding(item.size, label=item.description)


def _changes(base: _BuildSize, new: _BuildSize) -> Iterator[Change]:
    """Yield the changes in the weights of each type, and in those that are stored again."""
    if base.by_dtype and new.by_dtype:
        types = sorted(base.by_dtype | new.by_dtype)
        for dtype in sorted(types, key=lambda t: -abs(new.by_dtype[t] - base.by_dtype[t])):
            if base.by_dtype[dtype] != new.by_dtype[dtype]:
                yield Change(f"{dtype} weights in bytes", base.by_dtype[dtype], new.by_dtype[dtype])
    if base.repeated != new.repeated:
        yield Change("weights stored again in bytes", base.repeated, new.repeated)


def _cause(base: _BuildSize, new: _BuildSize, change: int) -> GrowthCause | None:
    if new.by_dtype and (retyped := _retyped(base.by_dtype, new.by_dtype, change)):
        return GrowthCause(PRECISION, retyped)
    if (new.repeated - base.repeated) / change >= 0.5:
        return GrowthCause(DUPLICATES, f"{(new if change > 0 else base).name} stores weights twice")
    return None


def _retyped(base: Counter[str], new: Counter[str], change: int) -> str | None:
    """Name the types between which about the same number of elements moved."""
    lost, gained = _elements(base - new), _elements(new - base)
    if not lost or not 0.5 <= sum(gained.values()) / sum(lost.values()) <= 2:
        return None
    if (new.total() - base.total()) / change < 0.5:
        return None
    return f"weights went from {_main_types(lost)} to {_main_types(gained)}"


def _elements(sizes: Counter[str]) -> dict[str, float]:
    """Turn the bytes of each type into its elements, the most bytes first."""
    widths = ((dtype, size, _BITS.fullmatch(dtype)) for dtype, size in sizes.most_common())
    return {dtype: 8 * size / int(bits[1]) for dtype, size, bits in widths if bits}


def _main_types(elements: dict[str, float]) -> str:
    """Leave out the types of scales, biases and the like."""
    return joined([t for t, count in elements.items() if count >= max(elements.values()) / 4])
