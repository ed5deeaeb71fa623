"""Print a bundle's test cases."""

from typing import Any

import pandas as pd

from etdb.output.destination import Output, expendable_columns


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    zeros = [name for name in frame.columns if name.endswith("_count") and not frame[name].any()]
    output.show(frame, expendable_columns(frame, options["by"], [*zeros, "tensor_id"]))
