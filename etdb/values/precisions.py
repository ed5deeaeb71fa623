"""Sum up the precisions that several operators compute in."""

from collections.abc import Iterable

SEPARATOR = ", "
#: The types of masks and indices, which say nothing of a layer's arithmetic.
_INCIDENTAL = {"bool", "int32", "int64"}


def combined(precisions: Iterable[str | None]) -> str | None:
    """List the distinct precisions, or return None if none is known."""
    known = {each for each in precisions if each}
    return SEPARATOR.join(sorted(known - _INCIDENTAL or known)) or None


def is_mixed(cells: Iterable[object]) -> bool:
    """Return whether a column of precisions, perhaps combined, holds more than one."""
    known = {part for cell in cells if isinstance(cell, str) for part in cell.split(SEPARATOR)}
    return len(known - _INCIDENTAL) > 1
