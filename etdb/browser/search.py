"""Finding elements by a few typed words."""

from __future__ import annotations

from collections.abc import Sequence

from etdb.queries.graph.stage_index import Element
from etdb.queries.outline.elements import Outline


def searchable(name: str, *others: str) -> str:
    """A line for the name as it is, and then one in lower case for it and for each other word."""
    return "\n".join((name, *(word.casefold() for word in (name, *others))))


def matching(texts: Sequence[str], query: str) -> list[int]:
    """Where the `searchable` texts are that hold every word, those with the closest name first."""
    query = query.strip()
    folded = query.casefold()
    found = list(range(len(texts)))
    if not query:
        return found
    for word in folded.split():
        found = [at for at in found if word in texts[at]]

    def rank(at: int) -> int:
        name, lower = texts[at].split("\n", 2)[:2]
        return 0 if name == query else 1 if lower == folded else 2 if folded in lower else 3

    return sorted(found, key=rank)


class Catalogue:
    """Every element, with the text by which it is found: types first, then the slowest."""

    def __init__(self, outline: Outline) -> None:
        nodes = (e for key, e in outline.elements.items() if key not in outline.types)
        self.elements: list[Element] = [
            *outline.types.values(),
            *outline.times.slowest_first(nodes),
        ]
        self.texts = [searchable(e.key, e.op, *outline.aliases.get(e, ())) for e in self.elements]
