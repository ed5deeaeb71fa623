"""Print the memory plan."""

from typing import Any

import pandas as pd

from etdb.output.destination import Output

#: The columns to drop from a narrow terminal, in that order.
_TENSOR_EXPENDABLE = ("tensor", "kind", "dtype", "arena", "name", "shape")


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    is_detail = options["by"] != "arena" and frame["method"].nunique() == 1
    extras = _TENSOR_EXPENDABLE if options["by"] == "tensor" else ()
    output.show(frame, [*["method"] * is_detail, *extras])
