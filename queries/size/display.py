"""Print the size table."""

from typing import Any

import pandas as pd

from etdb.output.destination import Output


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if "shared_by" in frame and output.format == "table" and frame["shared_by"].isna().all():
        frame = frame.drop(columns="shared_by")
    output.show(frame, ["shared_by", "shape", "file"])
