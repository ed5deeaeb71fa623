"""The Okabe-Ito palette, which is distinguishable with the common kinds of colour blindness."""

from itertools import cycle
from typing import NamedTuple

BLUE, ORANGE, GREEN, PURPLE = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY, RED, YELLOW = "#56b4e9", "#d55e00", "#f0e442"
GREY, INK = "#8b929a", "#1c2530"

NO_BACKEND = "runtime or unknown"


class Mark(NamedTuple):
    """How a legend draws an entry. A plain colour in its place is drawn as a square."""

    colour: str
    #: A Plotly marker symbol (circle, square, diamond, star, triangle-up or triangle-down, each
    #: also with `-open`, or x-thin-open), or a kind of line: line, dot or dash.
    shape: str = "square"


def pale(colour: str) -> str:
    """Mix a colour with twice as much white."""
    return "#" + bytes((level + 2 * 255) // 3 for level in bytes.fromhex(colour[1:])).hex()


def ink_on(colour: str) -> str:
    """Return a text colour that is readable on this background."""
    return "white" if colour in (BLUE, GREEN, RED) else INK


class Palette:
    """Give each backend one colour for a whole report."""

    def __init__(self) -> None:
        self._given = {"CPU": ORANGE, "XnnpackBackend": BLUE, NO_BACKEND: GREY}
        self._spare = cycle((GREEN, PURPLE, SKY, YELLOW, RED))

    def __call__(self, backend: str) -> str:
        if backend not in self._given:
            self._given[backend] = next(self._spare)
        return self._given[backend]
