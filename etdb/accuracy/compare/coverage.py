"""Work out how much of a recording was checked, where no graph says which node feeds which."""

from collections.abc import Sequence
from itertools import takewhile

from etdb.accuracy.compare.precision_index import is_uninitialised
from etdb.accuracy.compare.results import Coverage, NodeResult
from etdb.values.snapshots import CallNode


def node_coverage(results: Sequence[NodeResult], references: Sequence[CallNode]) -> Coverage:
    """Count the nodes that were compared, or that a compared node follows.

    Both sides ran on their own, so a fault in a skipped node shows in the nodes after it. Nothing
    vouches for the nodes after the last compared one, in the forward or in the backward pass.
    """
    compared = {n for each in results if each.is_compared for n in (each.target, each.reference)}
    targets = [each.target for each in results]
    paired = {each.reference for each in results}
    gaps = [node.name for node in _trailing(targets, compared)]
    gaps += [node.name for node in _trailing(references, compared) if node not in paired]
    checked = sum(map(has_outputs, targets)) - len(_trailing(targets, compared))
    return Coverage("node", checked, gaps, "no compared node comes after them")


def has_outputs(node: CallNode) -> bool:
    """Return whether the node gave anything that is worth comparing."""
    return not is_uninitialised(node) and any(
        value.role in ("output", "gradient") and not value.is_unread for value in node.values
    )


def _trailing(nodes: Sequence[CallNode], compared: set[CallNode | None]) -> list[CallNode]:
    found: list[CallNode] = []
    for is_backward in (True, False):
        own = (node for node in reversed(nodes) if node.is_backward == is_backward)
        found += filter(has_outputs, takewhile(lambda node: node not in compared, own))
    return found[::-1]
