"""Work through large arrays a slice at a time, so that no temporary is as large as they are."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

#: A few float64 temporaries of this many elements fit the processor's cache.
SLICE_ELEMENTS = 1 << 15


def in_slices(*arrays: NDArray[Any]) -> Iterator[list[NDArray[Any]]]:
    """Yield the same flat, non-empty slice of each array, in row-major order. Sizes must match."""
    if 0 < arrays[0].size <= SLICE_ELEMENTS:
        yield [array.ravel() for array in arrays]
        return
    # Flattening would copy the whole of an array that is not contiguous.
    flat: list[Any] = [
        array.ravel() if array.flags.c_contiguous else array.flat for array in arrays
    ]
    for start in range(0, arrays[0].size, SLICE_ELEMENTS):
        yield [each[start : start + SLICE_ELEMENTS] for each in flat]
