"""Tell a node's own error from the error that it inherited, by how much the error grows in it.

This is for nodes that cannot be run again on their own inputs. A sound layer also amplifies the
error that it is given, so a moderate growth proves nothing.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence

from etdb.accuracy.compare.results import DIFFERS, ValueResult

#: Up to this factor, a node only passes on the error that it was given.
MAX_DRIFT = 2.5
#: Up to this factor, it may be amplifying that error. Beyond it, the error is its own.
MAX_AMPLIFICATION = 30.0
_RECENT_OUTPUTS = 8


class CarriedError:
    """The error that earlier nodes hand on, for a node whose own inputs do not show it."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=_RECENT_OUTPUTS)
        #: The largest error so far that was beyond the tolerance.
        self.drifted = 0.0

    def add(self, outputs: Sequence[ValueResult]) -> None:
        for value in outputs:
            if value.error is not None and math.isfinite(value.error):
                self._recent.append(value.error)
                if value.verdict == DIFFERS:
                    self.drifted = max(self.drifted, value.error)

    @property
    def error(self) -> float:
        return max([self.drifted, *self._recent])


def largest_error(values: Iterable[ValueResult]) -> float:
    """Return the largest error. A value that differs in a way that has no measure has infinity."""
    errors = (value.error or (math.inf if value.verdict == DIFFERS else 0.0) for value in values)
    return max(errors, default=0.0)


def growth(before: float, after: float) -> float:
    return after / before if before and math.isfinite(after) else math.inf


def is_discrete(value: ValueResult) -> bool:
    """Return whether the smallest change of an input can flip it, as with an index or a mask."""
    return value.target.dtype in ("bool", "int", "int32", "int64")
