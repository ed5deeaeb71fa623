"""Compare two builds' size or RAM: the table, its headline, and the gate."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.errors import CheckError
from etdb.notes import note, warn
from etdb.queries.diff import gate
from etdb.queries.diff.blocks import Blocks
from etdb.queries.diff.builds import Change
from etdb.queries.diff.footprint.comparison import Footprints
from etdb.queries.diff.footprint.layers import UNTIED, LayerChange, compare_layers, hides_layers
from etdb.queries.diff.footprint.memory import compare_ram
from etdb.queries.diff.footprint.sizes import compare_sizes
from etdb.queries.diff.options import DiffOptions
from etdb.store import names
from etdb.store.folding import Folding
from etdb.store.labels import OTHER, layer_name, module_label
from etdb.text.numbers import percent_change
from etdb.values.frames import frame, public_columns


def diff_footprints(
    connection: sa.Connection, base: str, new: str, options: DiffOptions, with_kinds: bool = False
) -> pd.DataFrame:
    models = [names.find(connection, name)[0] for name in (base, new)]
    if options.of == "size":
        found = compare_sizes(connection, models[0], models[1])
    else:
        found = compare_ram(connection, models[0], models[1], options.method)
    blocks = Blocks(connection, [model.id for model in models], options.fold)
    rows = _rows(found, options.depth, blocks.folding if options.fold else Folding({}))
    warnings = [*found.warnings, *filter(None, [found.unknown])]
    notes = [*found.notes, *_untied_note(found)]

    summary, module = _summary(found, blocks, options.depth)
    headline, outcome = f"From {found.names[0]} to {found.names[1]}: {summary}", None
    if options.fail_above is not None:
        outcome = gate.Gate([_judge(found, options.fail_above)], options.fail_above, options.strict)
        headline += f"; {outcome.headline}"
        warnings += filter(None, [outcome.warning])
    for message in warnings:
        warn(message)
    for message in notes:
        note(message)

    changes = [Change(found.what, *found.totals), *blocks.changes(), *found.changes]
    table = _table(rows, blocks.folding if options.fold else None)
    table = table if with_kinds else public_columns(table)
    table.attrs.update(
        headline=headline,
        changes=changes,
        lines=[change.line for change in changes],
        warnings=warnings,
        gate=outcome and outcome.outcome,
    )
    if with_kinds:  # The findings are worded from these.
        table.attrs.update(_summary=summary, _module=module)
    if outcome and outcome.failure:
        raise CheckError(outcome.failure, table)
    return table


def _rows(found: Footprints, depth: int | None, folding: Folding) -> list[LayerChange]:
    return compare_layers(*found.holdings, lambda name: module_label(folding.fold(name), depth))


def _table(rows: Sequence[LayerChange], folding: Folding | None) -> pd.DataFrame:
    columns = {"module": str, "base_bytes": int, "new_bytes": int, "change_bytes": int}
    columns |= {"change_pct": float, "base_instances": int, "instances": int, "_kind": str}

    def cells(row: LayerChange) -> tuple[Any, ...]:
        change_pct = 100 * row.change / row.base if row.base and row.change is not None else None
        instances = (_instances(modules, folding or Folding({})) for modules in row.modules)
        return row.label, row.base, row.new, row.change, change_pct, *instances, row.kind

    table = frame(map(cells, rows), columns)
    return table if folding is not None else table.drop(columns=["base_instances", "instances"])


def _instances(modules: frozenset[str], folding: Folding) -> int | None:
    """Count the most modules of a row that fold to one name."""
    folded = [folding.fold(module) for module in modules]
    return max(map(folded.count, set(folded)), default=None)


def _summary(found: Footprints, blocks: Blocks, depth: int | None) -> tuple[str, str | None]:
    """Word the change and its main cause. Also return the layer that has most of it, if any."""
    base, new = found.totals
    if base is None or new is None:
        return f"cannot tell how {found.subject} changed, because {found.unknown}", None
    change, rows = new - base, _rows(found, depth, Folding({}))
    if not change:
        moved = ", though some rows changed" * any(row.change for row in rows)
        return f"{found.subject} is the same, {base:,} bytes{moved}", None
    words = f"{found.subject} {'grew' if change > 0 else 'shrank'} by {abs(change):,} bytes"
    words += f" ({percent_change(100 * change / base)})" if base else ""
    if cause := _more_blocks(blocks, rows, change) or found.cause(change):
        words += f", mostly because {cause}"

    def share(row: LayerChange) -> float:
        return (row.change or 0) / change

    top = max(rows, key=share)
    if share(top) < 0.5:
        top = max([top, *_rows(found, depth, blocks.folding)], key=share)
    figure = f"{top.change:+,}"
    if top.label == UNTIED:
        return f"{words}; the files do not tie the largest change ({figure}) to a layer", None
    where = f"{top.label if top.kind == OTHER else layer_name(top.label)} ({figure})"
    if top.kind == OTHER and cause:  # The cause is that row, or says more than it does.
        return words, None
    if not 0.5 <= share(top) <= 1.5:  # Above that, other rows offset much of it.
        return f"{words}; the largest single change is in {where}", None
    return f"{words}; most of that is in {where}", None if top.kind == OTHER else top.label


def _more_blocks(blocks: Blocks, rows: Sequence[LayerChange], change: int) -> str | None:
    """Return a clause if the instances that only one build has are half of the change."""
    for block, (before, after) in blocks.resized().items():
        own = (
            row.change or 0
            for row in rows
            if not all(row.modules) and blocks.holds(block, row.modules[0] | row.modules[1])
        )
        if sum(own) / change >= 0.5:
            return f"{block} went from {before:,} to {after:,} instances"
    return None


def _untied_note(found: Footprints) -> list[str]:
    sides = dict(zip(found.names, found.holdings, strict=True))
    hiding = [name for name, holdings in sides.items() if hides_layers(holdings)]
    if not hiding:
        return []
    return [
        f"the files of {' and '.join(hiding)} do not tie all bytes to layers, so {UNTIED} also has "
        "the layers that only the other build names. Load its ETRecord and any .ptd; some "
        "backends' blobs cannot be divided even then"
    ]


def _judge(found: Footprints, limit: float) -> gate.Judgement:
    """An unknown part of the new build can only add to it, so the known parts can still fail."""
    base, least = found.totals[0], sum(holding.bytes or 0 for holding in found.holdings[1])
    if base is not None and 100 * (least - base) > limit * base:
        at_least = "at least " * (found.totals[1] is None)
        growth = f"{100 * (least - base) / base:,.1f}%" if base else f"{least:,} bytes"
        reason = f"{found.subject} grew by {at_least}{growth}, above the limit of {limit:g}%"
        return gate.Judgement(found.subject, gate.FAILS, reason)
    if (
        base is None
        or None in found.totals
        or 100 * (least + found.allowance - base) > limit * base
    ):
        return gate.Judgement(found.subject, gate.CANNOT_JUDGE, "a part of it is unknown")
    return gate.Judgement(found.subject, gate.PASSES)
