"""Print the delegation counts."""

from typing import Any

import pandas as pd

from etdb.output.destination import Output, expendable_columns

#: For each grouping, the columns to drop from a narrow terminal, in that order.
_EXPENDABLE = {
    "delegate": ("outputs", "bytes", "instruction"),
    "operator": ("op_type", "delegated", "delegate", "source", "module"),
}


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    by = options["by"]
    output.show(frame, expendable_columns(frame, by, _EXPENDABLE.get(by, ())))
