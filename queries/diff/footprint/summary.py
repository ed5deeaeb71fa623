"""Word the change in a build's size or RAM, and its main cause."""

from collections.abc import Sequence
from typing import NamedTuple

from etdb.queries.diff.blocks import Blocks
from etdb.queries.diff.footprint.comparison import MORE_BLOCKS, Footprints, GrowthCause
from etdb.queries.diff.footprint.layers import UNTIED, LayerChange
from etdb.store.labels import OTHER, layer_name
from etdb.text.numbers import percent_change

#: A row has most of the change within these shares. Above them, other rows offset much of it.
_LEAST_SHARE, _MOST_SHARE = 0.5, 1.5


class GrowthSummary(NamedTuple):
    #: With no capital and no full stop.
    words: str
    cause: GrowthCause | None = None
    #: The layer that has most of the change, if one does.
    module: str | None = None


def summarize(found: Footprints, blocks: Blocks, depth: int | None) -> GrowthSummary:
    base, new = found.totals
    if base is None or new is None:
        return GrowthSummary(f"cannot tell how {found.subject} changed, because {found.unknown}")
    change, rows = new - base, found.rows(depth)
    if not change:
        moved = ", though some rows changed" * any(row.change for row in rows)
        return GrowthSummary(f"{found.subject} is the same, {base:,} bytes{moved}")
    words = f"{found.subject} {'grew' if change > 0 else 'shrank'} by {abs(change):,} bytes"
    words += f" ({percent_change(100 * change / base)})" if base else ""
    if cause := _more_blocks(blocks, found.rows(), change) or found.cause(change):
        words += f", mostly because {cause.clause}"

    def share(row: LayerChange) -> float:
        return (row.change or 0) / change

    top = max(rows, key=share)
    if share(top) < _LEAST_SHARE:
        top = max([top, *found.rows(depth, blocks.folding)], key=share)
    if top.label == UNTIED:
        words += f"; the files do not tie the largest change ({top.change:+,}) to a layer"
    if top.label == UNTIED or (top.kind == OTHER and cause):
        return GrowthSummary(words, cause)
    where = f"{layer_name(top.label)} ({top.change:+,})"
    if not _LEAST_SHARE <= share(top) <= _MOST_SHARE:
        return GrowthSummary(f"{words}; the largest single change is in {where}", cause)
    module = None if top.kind == OTHER else top.label
    return GrowthSummary(f"{words}; most of that is in {where}", cause, module)


def _more_blocks(blocks: Blocks, rows: Sequence[LayerChange], change: int) -> GrowthCause | None:
    """Return a cause if the instances that only one build has are half of the change."""
    for block, (before, after) in blocks.resized().items():
        own = (
            row.change or 0
            for row in rows
            if not all(row.modules) and blocks.holds(block, row.modules[0] | row.modules[1])
        )
        if sum(own) / change >= _LEAST_SHARE:
            return GrowthCause(MORE_BLOCKS, f"{block} went from {before:,} to {after:,} instances")
    return None
