"""Search for a short list of layers that, left in float, brings the error down to a target.

The search is greedy, so it does not prove that no shorter list exists. Shares of the error only
propose layers: every list that is chosen was evaluated.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from etdb.quantization.advice.layers import Layers

#: Evaluates the outputs' error with each of these lists of layers in float.
Measure = Callable[[Sequence[Collection[str]]], list[float]]
#: Gives each quantizer's share of the error with these layers in float.
Rank = Callable[[Collection[str]], Mapping[int, float]]

#: How many ways to go on are evaluated after each ranking.
_PROPOSALS = 4


def search(layers: Layers, measure: Measure, rank: Rank, target: float) -> list[str]:
    """Return the layers in the order of choosing. With all in float, the target must be met."""
    kept: list[str] = []
    [error] = measure([kept])
    while not error <= target:
        proposals = _proposals(layers, kept, rank(kept), 1 - (target / error) ** 2)
        errors = measure([kept + added for added in proposals])
        # What lies beyond the target is no gain, so that the shorter of two that reach it wins.
        gains = [
            (error**2 - max(after, target) ** 2) / len(added)
            for added, after in zip(proposals, errors, strict=True)
        ]
        best = gains.index(max(gains))
        kept, error = kept + proposals[best], errors[best]
    return _without_needless(kept, measure, target)


def _proposals(
    layers: Layers, kept: list[str], shares: Mapping[int, float], excess: float
) -> list[list[str]]:
    """Return lists of layers to add, each expected to remove half the `excess` share of the error.

    Going half the way keeps the number of rankings small when the error is spread thinly.
    """
    removable: dict[frozenset[str], float] = defaultdict(float)
    for id_, share in shares.items():
        if needs := layers.to_remove(id_):
            removable[needs] += share

    def share_removed(chosen: frozenset[str]) -> float:
        return sum(share for needs, share in removable.items() if needs <= chosen)

    def best_moves(chosen: frozenset[str]) -> list[frozenset[str]]:
        before = share_removed(chosen)
        moves = dict.fromkeys(needs - chosen for needs in removable)
        gains = {
            move: (share_removed(chosen | move) - before) / len(move) for move in moves if move
        }
        return sorted(gains, key=lambda move: -gains[move])

    start = frozenset(kept)
    goal = share_removed(start) + excess / 2
    proposals: dict[frozenset[str], list[str]] = {}
    for move in best_moves(start)[:_PROPOSALS]:
        added, chosen = layers.in_order(move), start | move
        while share_removed(chosen) < goal and (moves := best_moves(chosen)):
            added, chosen = added + layers.in_order(moves[0]), chosen | moves[0]
        proposals.setdefault(chosen, added)
    return list(proposals.values()) or [[name for name in layers.names if name not in start]]


def _without_needless(kept: list[str], measure: Measure, target: float) -> list[str]:
    """Drop layers, the least missed first, until the target needs each one that is left."""

    def without(layer: str) -> list[str]:
        return [name for name in kept if name != layer]

    while True:
        errors = dict(zip(kept, measure([without(layer) for layer in kept]), strict=True))
        needless = sorted(
            (layer for layer in kept if errors[layer] <= target), key=errors.__getitem__
        )
        if not needless:
            return kept
        for layer in needless:
            if measure([without(layer)])[0] <= target:
                kept = without(layer)
