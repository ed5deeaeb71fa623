"""Finding elements by a few typed words."""

from __future__ import annotations

from collections.abc import Sequence

from etdb.queries.outline import Outline
from etdb.queries.stage_index import Element


def matching(texts: Sequence[str], query: str) -> list[int]:
    """Where the texts are that hold every word. They are in lower case, and begin with a name.

    The name itself comes first, then names that hold the query, then the rest.
    """
    query = query.casefold().strip()
    found = list(range(len(texts)))
    if not query:
        return found
    for word in query.split():
        found = [at for at in found if word in texts[at]]

    def rank(at: int) -> int:
        name = texts[at].partition("\n")[0]
        return 0 if name == query else 1 if query in name else 2

    return sorted(found, key=rank)


class Catalogue:
    """Every element, with the text by which it is found: types first, then the slowest."""

    def __init__(self, outline: Outline) -> None:
        nodes = (e for key, e in outline.elements.items() if key not in outline.types)
        self.elements: list[Element] = [
            *outline.types.values(),
            *outline.times.slowest_first(nodes),
        ]
        self.texts = [
            "\n".join((e.key, e.op, *outline.aliases.get(e, ()))).casefold() for e in self.elements
        ]
