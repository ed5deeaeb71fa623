"""What to look at first."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from etdb.present.readable import MISSING, readable_columns
from etdb.present.report.charts import rows_of
from etdb.present.report.parts import Finding, Section


def first_things(frame: pd.DataFrame, notes: Sequence[str]) -> Section:
    (sources,) = readable_columns(frame[["source"]])
    found = [
        Finding(
            row["finding"],
            row["module"],
            None if source == MISSING else source,
            row["code"],
            row["details"],
        )
        for row, source in zip(rows_of(frame), sources.cells, strict=True)
    ]
    nothing = "Nothing stands out in the files that are loaded."
    return Section("Findings", "", found, list(dict.fromkeys(notes)), None if found else nothing)
