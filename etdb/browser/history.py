"""The browser's back and forward history."""

from typing import NamedTuple

from etdb.queries.outline.viewpoint import Viewpoint


class Visit(NamedTuple):
    viewpoint: Viewpoint
    #: The element's kind and key. If there is no such element, the slowest layer is shown.
    element: tuple[str, str] | None = None


class History:
    def __init__(self) -> None:
        self._visits: list[Visit] = []
        self._at = -1
        self._is_walking = False

    def add(self, visit: Visit, is_walk: bool = False) -> None:
        """Record a visit. Consecutive cursor moves in the tree (`is_walk`) count as one."""
        if visit == self.peek(0):
            return
        if not (is_walk and self._is_walking):
            self._at += 1
        self._visits[self._at :] = [visit]
        self._is_walking = is_walk

    def peek(self, step: int) -> Visit | None:
        at = self._at + step
        return self._visits[at] if 0 <= at < len(self._visits) else None

    def move(self, step: int) -> None:
        self._at += step
        self._is_walking = False
