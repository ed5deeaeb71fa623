"""Find the weights that a model's .pte and .ptd files hold more than once."""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.errors import InputError, NoDataError
from etdb.notes import warn
from etdb.queries.size.stored_types import stored_types
from etdb.store.blobs import BlobParts
from etdb.store.ranges import Range
from etdb.store.rows import grouped
from etdb.store.schema.sizes import COMPANION_ROLES
from etdb.values import dtypes
from etdb.values.literals import parse_sizes

#: Smaller tensors are often equal by chance, as zero biases are, and cost little.
_LEAST_BYTES = 4096
_CHUNK_BYTES = 1 << 22
#: How many pairs of neighbouring elements are compared, and how many must rise, and fall, in both.
_SAMPLE_PAIRS, _FEWEST_PAIRS = 8192, 250
_DECODED = ("float32", "float16", "bfloat16", "int8", "int4")


class Likeness(Enum):
    """How the copies of a weight are alike."""

    #: They have the same bytes.
    EQUAL = "equal"
    #: They have the same elements in another order.
    REARRANGED = "rearranged"
    #: They were rounded or packed separately from the same numbers.
    CONVERTED = "converted"


class Duplicate(NamedTuple):
    likeness: Likeness
    #: The largest first.
    copies: Sequence[Range]
    dtypes: Sequence[str | None]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a copy that is not packed, if there is one."""
        return max(map(_shape, self.copies), key=math.prod)

    @property
    def wasted(self) -> int:
        """The bytes of all but the largest copy."""
        return sum(copy.size for copy in self.copies[1:])


def find_duplicates(
    connection: sa.Connection, model_id: int, ranges: Sequence[Range]
) -> list[Duplicate]:
    """Return each weight that is stored more than once. No copy is counted as wasted twice."""
    weights = [
        item
        for item in ranges
        if item.is_weight and item.kind != "initial values" and item.size >= _LEAST_BYTES
    ]
    search = _WeightComparer(connection, stored_types(connection, model_id, weights))
    found = []
    wasted: set[Range] = set()
    try:
        for likeness, find in (
            (Likeness.EQUAL, search.equal),
            (Likeness.REARRANGED, search.rearranged),
            (Likeness.CONVERTED, search.converted),
        ):
            for group in list(find(weights)):
                copies = sorted(group, key=lambda copy: -copy.size)
                found.append(Duplicate(likeness, copies, [search.types.get(c.id) for c in copies]))
                wasted.update(copies[1:])
            weights = [item for item in weights if item not in wasted]
    except (InputError, NoDataError) as error:
        warn(f"the search for weights that are stored twice is incomplete: {error}")
    return found


def backends_of(copy: Range) -> frozenset[str | None]:
    """Return the backends that read a copy, with None for the CPU's kernels."""
    return frozenset(use.backend for use in copy.readers)


def _repeated(items: Iterable[Range], key: Callable[[Range], Hashable]) -> list[list[Range]]:
    """Return the groups of two or more that have one key. A key of None joins no group."""
    groups = grouped((key(item), item) for item in items)
    return [group for name, group in groups.items() if name is not None and len(group) > 1]


def _stated_hash(item: Range) -> str | None:
    return next((use.sha256 for use in item.uses if use.sha256), None)


def _shape(item: Range) -> tuple[int, ...]:
    """Return a weight's sizes, or none for scales and the like."""
    uses = (use for use in item.uses if use.shape and use.role not in COMPANION_ROLES)
    return next((parse_sizes(use.shape) or () for use in uses), ())


class _Orders(NamedTuple):
    """Which pairs of a matrix's neighbouring elements rise, and which fall, with a bit for each."""

    rises: int
    falls: int
    is_packed: bool

    def matches(self, other: "_Orders") -> bool:
        # Kernels and backends differ in which half of a byte holds the first element.
        may_oppose = self.is_packed or other.is_packed
        return self._agrees(other.rises, other.falls) or (
            may_oppose and self._agrees(other.falls, other.rises)
        )

    def _agrees(self, rises: int, falls: int) -> bool:
        if self.rises & falls or self.falls & rises:
            return False
        both = self.rises & rises, self.falls & falls
        return all(pairs.bit_count() >= _FEWEST_PAIRS for pairs in both)


def _as_bits(flags: NDArray[Any]) -> int:
    return int.from_bytes(np.packbits(flags).tobytes(), "big")


class _WeightComparer:
    """Compares weights, and reads as few of their bytes as it can."""

    def __init__(self, connection: sa.Connection, types: dict[int, str]) -> None:
        self.types = types
        self._file = cache(lambda blob_id: BlobParts(connection, blob_id))

    def equal(self, weights: Sequence[Range]) -> Iterator[list[Range]]:
        """Group by hash. A load does not hash the weights that the files name."""
        for peers in _repeated(weights, lambda item: item.size):
            is_hashed = all(map(_stated_hash, peers))
            for alike in [peers] if is_hashed else _repeated(peers, self._middle):
                yield from _repeated(alike, lambda item: _stated_hash(item) or self._hash(item))

    def rearranged(self, weights: Sequence[Range]) -> Iterator[list[Range]]:
        """Group the copies that have one name, and each value of a byte equally often."""
        named = (item for item in weights if item.weights)
        for peers in _repeated(named, lambda item: (item.weights[0], item.size)):
            if len(set(map(backends_of, peers))) > 1:  # One reader wants only one layout.
                yield from _repeated(peers, self._byte_counts)

    def converted(self, weights: Sequence[Range]) -> Iterator[list[Range]]:
        """Group the matrices in which no two neighbours are in opposite orders.

        Rounding with one scale and zero point never swaps two numbers, and neighbours in a row have
        the same ones. Unrelated matrices disagree on about half of the pairs.
        """
        for peers in _repeated(weights, self._matrix_shape):
            if len({self.types[item.id] for item in peers}) == 1 and not self._is_integer(peers[0]):
                continue
            orders = {item: self._orders(item) for item in peers}
            firsts = {
                item: next(other for other, theirs in orders.items() if own.matches(theirs))
                for item, own in orders.items()
                if own.matches(own)
            }
            groups = _repeated(firsts, firsts.get)
            yield from filter(self._were_converted, groups)

    def _were_converted(self, copies: Sequence[Range]) -> bool:
        """Unequal matrices of one float type are not one weight, though one may be a multiple."""
        floats = [self.types[copy.id] for copy in copies if not self._is_integer(copy)]
        return len(floats) == len(set(floats))

    def _is_integer(self, item: Range) -> bool:
        return self.types[item.id].startswith("int")

    def _matrix_shape(self, item: Range) -> tuple[int, int] | None:
        """Return the rows and columns of a matrix whose elements can be decoded."""
        dtype, shape = self.types.get(item.id), _shape(item)
        if dtype not in _DECODED or len(shape) != 2 or not math.prod(shape):
            return None
        elements = 2 * item.size if dtype == "int4" else item.size // (dtypes.item_size(dtype) or 1)
        columns, rest = divmod(
            elements, shape[0]
        )  # A packed embedding's shape is that of its bytes.
        return (shape[0], columns) if columns % 2 == rest == 0 else None

    def _orders(self, item: Range) -> _Orders:
        """Return whether each pair of elements rises or falls. The first rows may be padding."""
        dtype = self.types[item.id]
        pair_bytes = 1 if dtype == "int4" else 2 * (dtypes.item_size(dtype) or 1)
        pairs = item.size // pair_bytes
        taken = min(pairs, _SAMPLE_PAIRS)
        data = self._read(item, (pairs - taken) // 2 * pair_bytes, taken * pair_bytes)
        if dtype == "int4":
            packed = np.frombuffer(data, np.uint8)
            first, second = packed & 15, packed >> 4
        else:
            first, second = dtypes.to_array(data, dtype).reshape(-1, 2).T
        return _Orders(_as_bits(second > first), _as_bits(second < first), dtype == "int4")

    def _middle(self, item: Range) -> bytes:
        return self._read(item, item.size // 2, _LEAST_BYTES // 2)

    def _hash(self, item: Range) -> str:
        digest = hashlib.sha256()
        for chunk in self._chunks(item):
            digest.update(chunk)
        return digest.hexdigest()

    def _byte_counts(self, item: Range) -> bytes:
        chunks = (np.frombuffer(chunk, np.uint8) for chunk in self._chunks(item))
        return bytes(np.sum([np.bincount(chunk, minlength=256) for chunk in chunks], axis=0))

    def _chunks(self, item: Range) -> Iterator[bytes]:
        for start in range(0, item.size, _CHUNK_BYTES):
            yield self._read(item, start, min(_CHUNK_BYTES, item.size - start))

    def _read(self, item: Range, start: int, size: int) -> bytes:
        return self._file(item.blob_id).read(item.offset + start, size)
