"""Search elements by the words that the user types."""

from collections.abc import Sequence

from etdb.queries.graph.stage_index import Element
from etdb.queries.outline.elements import Outline


def searchable(name: str, *others: str) -> str:
    """Build an item's search text: its name, then the name and each other word in lower case."""
    return "\n".join((name, *(word.casefold() for word in (name, *others))))


def matching(texts: Sequence[str], query: str) -> list[int]:
    """Return the positions of the `searchable` texts that hold every word, best match first."""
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


class SearchIndex:
    """Every element with its search text: types, then the rest, each with the slowest first."""

    def __init__(self, outline: Outline) -> None:
        nodes = (e for key, e in outline.elements.items() if key not in outline.types)
        ranked = outline.times.slowest_first(nodes)
        types = dict.fromkeys(filter(None, map(outline.type_of, ranked)))
        self.elements: list[Element] = [*types, *ranked]
        self.texts = [searchable(e.key, e.op, *outline.aliases.get(e, ())) for e in self.elements]
