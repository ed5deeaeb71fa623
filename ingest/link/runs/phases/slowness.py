"""Tell from their times which calls of an LLM took several tokens.

Such a call is slow in most of its instructions. One that the system interrupted is slow in a few.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ratios = NDArray[np.float64]

#: A call this slow is a prefill where one is expected. Cold caches can do the same to a tiny model.
SLOW = 3.0
#: A call this much slower than the one before is a prefill wherever it is. In 1,900 decode
#: steps of SmolLM2 on a busy machine, the greatest such rise was 2.0.
SUDDEN = 5.0
#: The least rise that can mark the start of a turn that is known to be there.
_RISE = 1.5
_WEIGHED_SHARE = 0.99


def slowness_of(ticks: Sequence[NDArray[np.float64]], calls: int) -> Ratios:
    """Return how many times its usual time a quarter of each call's instructions took, at least.

    `ticks` has each instruction's time in each call. The many trivial ones are left out.
    """
    if not ticks:
        return np.ones(calls)
    matrix = np.array(ticks)
    usual = np.maximum(np.quantile(matrix, 0.25, axis=1), 1)
    order = np.argsort(-usual, kind="stable")
    kept = order[: np.searchsorted(np.cumsum(usual[order]), usual.sum() * _WEIGHED_SHARE) + 1]
    return np.asarray(np.quantile(matrix[kept] / usual[kept, None], 0.75, axis=0))


def slow_calls(slowness: Ratios, start: int) -> int:
    """Return how many calls from `start` on look like the chunks of one prompt: at least one."""
    is_fast = slowness[start + 1 :] < max(SLOW, min(SUDDEN, slowness[start] / 2))
    return 1 + int(np.argmax(np.append(is_fast, True)))


def rises(slowness: Ratios) -> Ratios:
    """Return each call's slowness over that of the call before it."""
    return np.asarray(slowness / np.maximum(np.append(1, slowness[:-1]), 1))


def sudden_rises(slowness: Ratios) -> list[int]:
    return [int(call) for call in np.flatnonzero(rises(slowness) >= SUDDEN)]


def count_passes(slowness: Ratios) -> int:
    """Return how many times the same calls were made: each pass starts slow, and ends fast."""
    calls = len(slowness)
    for passes in range(calls // 2, 1, -1):
        if calls % passes == 0:
            parts = slowness.reshape(passes, -1)
            if parts[:, 0].min() >= SLOW and parts[:, -1].max() < SLOW:
                return passes
    return 1


def clearest_rises(slowness: Ratios, first: int, count: int) -> list[int] | None:
    """Return the `count` calls from `first` on whose rise is clear of all the others', or None."""
    excess = rises(slowness)[first:] - 1
    order = np.argsort(-excess, kind="stable")
    if len(order) < count:
        return None
    weakest, next_best = excess[order[count - 1]], excess[order[count:]].max(initial=0)
    is_clear = weakest >= max(_RISE - 1, 2 * next_best)
    return sorted((order[:count] + first).tolist()) if is_clear else None
