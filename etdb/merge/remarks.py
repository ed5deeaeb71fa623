"""Notes on what a merge did. They wait until it is stored, and a farm's many are cut short."""

from __future__ import annotations

from collections import defaultdict

from etdb.notes import note

_MOST_OF_A_KIND = 3


class Remarks:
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
