"""Print the counts, with their total for a reader at a terminal."""

from typing import Any

import pandas as pd

from etdb.output.destination import Output
from etdb.output.terminal import say


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    output.show(frame)
    if output.is_printed_table:
        say(f"{frame['instructions'].sum()} in all")
