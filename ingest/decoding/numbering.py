"""Give each distinct key a small number, many keys at a time."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K", bound=Hashable)

_MAX_HASHED_BYTES, _MIN_HASHED_ITEMS, _BUCKET_BITS = 64, 256, 16
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Numbering(dict[K, int]):
    """Numbers its keys from 0, in the order in which they are first looked up."""

    def __missing__(self, key: K) -> int:
        self[key] = number = len(self)
        return number

    def numbers(self, keys: Sequence[K]) -> NDArray[np.int32]:
        return np.fromiter(map(self.__getitem__, keys), np.int32, len(keys))


def number_items(numbering: Numbering[bytes], items: NDArray[np.void]) -> NDArray[np.int32]:
    """Number byte strings of one length. Most repeat, so only first occurrences are looked up."""
    size, rows = items.itemsize, np.arange(len(items))
    if not 8 <= size <= _MAX_HASHED_BYTES or len(items) < _MIN_HASHED_ITEMS:
        return numbering.numbers(items.tolist())
    offsets = (*range(0, size - 8, 8), size - 8)
    words: list[NDArray[np.uint64]] = [
        np.ndarray(len(items), "<u8", items.data, at, (size,)).copy() for at in offsets
    ]
    hashes = np.zeros(len(items), np.uint64)
    for word in words:
        hashes = (hashes ^ word) * _HASH_MULTIPLIER
    buckets = (hashes >> np.uint64(64 - _BUCKET_BITS)).astype(np.intp)
    first_in_bucket = np.empty(1 << _BUCKET_BITS, np.intp)
    first_in_bucket[buckets[::-1]] = rows[::-1]
    first_equal = first_in_bucket[buckets]
    for word in words:  # After a hash collision, an item counts as its own first occurrence.
        first_equal = np.where(word[first_equal] == word, first_equal, rows)
    firsts = np.flatnonzero(first_equal == rows)
    numbers = np.empty(len(items), np.int32)
    numbers[firsts] = numbering.numbers(items[firsts].tolist())
    return numbers.take(first_equal)
