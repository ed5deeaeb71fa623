"""What to look at first."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from etdb.output.cells import rows_of
from etdb.output.readable import readable_columns
from etdb.report.parts import FindingBlock, Section


def findings_section(frame: pd.DataFrame, notes: Sequence[str]) -> Section:
    if frame.empty:
        return Section("Findings", "", notes=["nothing stands out in the files that are loaded"])
    (sources,) = readable_columns(frame[["source"]])
    found = [
        FindingBlock(row["finding"], row["source"] and short, row["code"])
        for row, short in zip(rows_of(frame), sources.cells, strict=True)
    ]
    return Section("Findings", "", found, notes)
