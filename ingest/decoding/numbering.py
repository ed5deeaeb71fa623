"""Give each distinct key a small number, many keys at a time."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K", bound=Hashable)

_BUCKET_BITS = 17
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Numbering(dict[K, int]):
    """Numbers its keys from 0, in the order in which they are first looked up."""

    def __missing__(self, key: K) -> int:
        self[key] = number = len(self)
        return number

    def numbers(self, keys: Sequence[K]) -> NDArray[np.int32]:
        return np.fromiter(map(self.__getitem__, keys), np.int32, len(keys))


class RowNumbering:
    """Numbers rows of `width` 64-bit words, as `numbering` does their bytes.

    Most rows repeat. So a row's number is guessed from its hash, and looked up only if the row
    that has that number is another.
    """

    def __init__(self, numbering: Numbering[bytes], width: int) -> None:
        self._numbering = numbering
        self._multipliers = np.cumprod(np.full(width, _HASH_MULTIPLIER))
        self._guesses = np.zeros(1 << _BUCKET_BITS, np.int32)  # A number plus 1, or 0 for none.
        self._rows = np.zeros((1, width), np.uint64)  # By guess.

    def numbers(self, rows: NDArray[np.uint64]) -> NDArray[np.int32]:
        width = rows.shape[1]
        buckets = ((rows @ self._multipliers) >> np.uint64(64 - _BUCKET_BITS)).astype(np.intp)
        guesses: NDArray[np.int32] = self._guesses.take(buckets)
        is_wrong = guesses == 0
        is_wrong[np.flatnonzero(self._rows.take(guesses, axis=0) != rows) // width] = True
        wrong = np.flatnonzero(is_wrong)
        missed = rows.take(wrong, axis=0)
        found = self._numbering.numbers(missed.ravel().view(f"V{8 * width}").tolist()) + 1
        guesses[wrong] = self._guesses[buckets[wrong]] = found
        if len(self._rows) <= len(self._numbering):
            self._rows = np.pad(self._rows, ((0, len(self._numbering)), (0, 0)))
        self._rows[found] = missed
        return guesses - 1
