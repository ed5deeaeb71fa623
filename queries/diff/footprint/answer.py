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
from etdb.queries.diff.footprint.layers import UNTIED, LayerChange, hides_layers
from etdb.queries.diff.footprint.memory import compare_ram
from etdb.queries.diff.footprint.sizes import compare_sizes
from etdb.queries.diff.footprint.summary import summarize
from etdb.queries.diff.options import DiffOptions
from etdb.store import names
from etdb.store.folding import Folding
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
    folding = blocks.folding if options.fold else None
    rows = found.rows(options.depth, folding)
    warnings = [*found.warnings, *filter(None, [found.unknown])]
    notes = [*found.notes, *_untied_note(found)]

    summary = summarize(found, blocks, options.depth)
    headline, outcome = f"From {found.names[0]} to {found.names[1]}: {summary.words}", None
    if options.fail_above is not None:
        outcome = gate.Gate([_judge(found, options.fail_above)], options.fail_above, options.strict)
        headline += f"; {outcome.headline}"
        warnings += filter(None, [outcome.warning])
    for message in warnings:
        warn(message)
    for message in notes:
        note(message)

    changes = [Change(found.what, *found.totals), *blocks.changes(), *found.changes]
    table = _table(rows, folding)
    table = table if with_kinds else public_columns(table)
    table.attrs.update(
        headline=headline,
        changes=changes,
        lines=[change.line for change in changes],
        warnings=warnings,
        gate=outcome and outcome.outcome,
    )
    if with_kinds:  # The findings are worded from these.
        table.attrs.update(_summary=summary, _totals=found.totals)
    if outcome and outcome.failure:
        raise CheckError(outcome.failure, table)
    return table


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
