"""Build sentences for people."""

from collections.abc import Sequence


def joined(items: Sequence[str]) -> str:
    """Join items as a sentence does: `a`, `a and b`, `a, b and c`."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def first_few(items: Sequence[str], most: int) -> list[str]:
    """Return the first `most` items, and then a count of any others: `3 more`."""
    more = len(items) - most
    return [*items[:most], f"{more:,} more"] if more > 0 else list(items)


def sentence(note: str) -> str:
    """Give a note its capital and its full stop."""
    return f"{note[:1].upper()}{note[1:].rstrip('.')}."
