"""What a merge reports: the outcome for each thing, its notes, and its one error."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from etdb.notes import note

ADDED, UPDATED, THERE = "added", "updated", "already there"
_MOST_OF_A_KIND = 3


class Outcome(NamedTuple):
    model: str
    kind: str  # model, file, run or comparison.
    name: str
    outcome: str


class ClashError(Exception):
    """Two models of one name are different builds. The message is the cause."""


class Remarks:
    """Notes that wait until the merge is stored. Many of one kind are cut short."""

    def __init__(self) -> None:
        self._by_kind: dict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, message: str) -> None:
        """The `kind` is what follows "and 7 more"."""
        self._by_kind[kind].append(message)

    def tell(self) -> None:
        for kind, messages in self._by_kind.items():
            more = len(messages) - _MOST_OF_A_KIND
            for message in messages[:_MOST_OF_A_KIND] if more > 1 else messages:
                note(message)
            if more > 1:
                note(f"and {more:,} more {kind}")
