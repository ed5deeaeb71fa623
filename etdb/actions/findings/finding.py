"""One finding, and what every rule needs to word it."""

from __future__ import annotations

import shlex
from typing import Any, NamedTuple

import numpy as np

from etdb.actions.overview import Overview
from etdb.queries.source_lines import source_lines
from etdb.results import Answer
from etdb.timing.groups import TOP_LEVEL

Cells = dict[Any, Any]


class Finding(NamedTuple):
    kind: str
    finding: str
    method: str | None = None
    module: str | None = None
    source: str | None = None
    code: str | None = None
    amount: float | None = None
    unit: str | None = None
    #: The command that shows more, less `etdb` and the database.
    details: str | None = None


def rows_of(answer: Answer) -> list[Cells]:
    """With None for what is missing."""
    frame = answer.frame
    if frame is None:
        return []
    cells = frame.to_numpy(object, copy=True)
    cells[frame.isna().to_numpy(bool)] = None
    return [dict(zip(frame, row, strict=True)) for row in cells]


def details(*words: str) -> str:
    return shlex.join(words)


def is_layer(module: str | None) -> bool:
    """Rows in parentheses belong to no module."""
    return module is not None and (module == TOP_LEVEL or not module.startswith("("))


def layer(module: str) -> str:
    if module == TOP_LEVEL:
        return "the code outside any submodule"
    return f"module {module}" if module[:1].isdigit() else module


def unit_of(row: Cells, figure: str) -> str:
    return "ms" if row.get(f"{figure}_ms") is not None else "cycles"


def quantity(amount: float, unit: str) -> str:
    if abs(amount) >= 1000:
        return f"{amount:,.0f} {unit}"
    return f"{np.format_float_positional(amount, 3, fractional=False, trim='-')} {unit}"


def percent(share: float) -> str:
    return f"{share:.1f}%" if share >= 0.05 or not share else "under 0.1%"


def with_source(overview: Overview, finding: Finding) -> Finding:
    """Add the line's code; and the line itself, if the module has only one."""
    if finding.code is not None or (finding.source is None and finding.module is None):
        return finding
    key = "module" if finding.source is None else "source"
    lines = rows_of(overview.ask(source_lines, overview.model))
    found = {(row["source"], row["code"]) for row in lines if row[key] == getattr(finding, key)}
    if len(found) != 1:
        return finding
    [(source, code)] = found
    return finding._replace(source=source, code=code)
