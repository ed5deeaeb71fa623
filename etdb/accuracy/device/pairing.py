"""Comparing two snapshots whose nodes are the same sites, in the same order."""

from __future__ import annotations

from msgspec.structs import replace

from etdb.accuracy.compare.comparison import compare
from etdb.accuracy.compare.pairs import Pairs
from etdb.accuracy.compare.results import Result
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.values.snapshots import Snapshot


def paired(target: Snapshot, reference: Snapshot, tolerance: Tolerance) -> Result:
    """Values that the reference lacks are left out."""
    pairs = Pairs()
    for ours, theirs in zip(target.nodes, reference.nodes, strict=True):
        names = {value.name for value in theirs.values}
        if any(value.role == "output" for value in theirs.values):
            for value in (value for value in ours.values if value.name not in names):
                theirs.values.append(replace(value, is_unread=True))
            pairs.update([(ours, theirs)])
    reference.nodes = [node for _, node in pairs]
    return compare(target, reference, pairs, tolerance)
