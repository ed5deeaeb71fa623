"""Giving each distinct key a small number, many keys at a time."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K", bound=Hashable)

_LONGEST_HASHED, _LEAST_HASHED, _SLOT_BITS = 64, 256, 16
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Numbering(dict[K, int]):
    """Numbers its keys from 0, in the order in which they are first looked up."""

    def __missing__(self, key: K) -> int:
        self[key] = number = len(self)
        return number

    def numbers(self, keys: Sequence[K]) -> NDArray[np.int32]:
        return np.fromiter(map(self.__getitem__, keys), np.int32, len(keys))


def number_items(numbering: Numbering[bytes], items: NDArray[np.void]) -> NDArray[np.int32]:
    """Number equally long strings of bytes. Most repeat, so only the firsts are looked up."""
    size, rows = items.itemsize, np.arange(len(items))
    if not 8 <= size <= _LONGEST_HASHED or len(items) < _LEAST_HASHED:
        return numbering.numbers(items.tolist())
    offsets = (*range(0, size - 8, 8), size - 8)
    words: list[NDArray[np.uint64]] = [
        np.ndarray(len(items), "<u8", items.data, at, (size,)).copy() for at in offsets
    ]
    hashes = np.zeros(len(items), np.uint64)
    for word in words:
        hashes = (hashes ^ word) * _HASH_MULTIPLIER
    slots = (hashes >> np.uint64(64 - _SLOT_BITS)).astype(np.intp)
    first_in_slot = np.empty(1 << _SLOT_BITS, np.intp)
    first_in_slot[slots[::-1]] = rows[::-1]
    twins = first_in_slot[slots]
    for word in words:  # An item that only shares its slot stands for itself.
        twins = np.where(word[twins] == word, twins, rows)
    firsts = np.flatnonzero(twins == rows)
    numbers = np.empty(len(items), np.int32)
    numbers[firsts] = numbering.numbers(items[firsts].tolist())
    return numbers.take(twins)
