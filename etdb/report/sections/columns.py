"""Arrange a command's table for a reader who has only the report."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from etdb.output.cells import column_names
from etdb.output.wide_table import wide_table
from etdb.report.parts import TableBlock

#: The section's menu says which method and phase a table shows, so they need no good place.
_LAST = ("method", "phase")


def arranged(
    table: TableBlock, first: Sequence[str], meanings: Mapping[str, str] | None = None
) -> TableBlock:
    """Put the columns that match `first` in front, and explain those that match `meanings`.

    Both hold regular expressions, since a column's name may depend on the unit of time.
    """
    frame = wide_table(table.frame)
    names = column_names(frame)

    def matching(pattern: str) -> list[str]:
        return [name for name in names if re.fullmatch(pattern, name)]

    leading = [name for pattern in first for name in matching(pattern)]
    ordered = dict.fromkeys([*leading, *sorted(names, key=_LAST.__contains__)])
    explained = [
        f"{found[0]} {meaning}"
        for pattern, meaning in (meanings or {}).items()
        if (found := matching(pattern))
    ]
    notes = [*table.notes, "; ".join(explained)] if explained else table.notes
    return replace(table, frame=frame[list(ordered)], notes=notes)
