"""Print what to do and then the table. The default table is followed by the inputs."""

from typing import Any

import pandas as pd

from etdb.output.destination import Output
from etdb.output.terminal import say

#: A name shows its kind, and the lines on top give what is not available.
_ONLY_AS_DATA = ("kind", "availability", "kernel_keys")
_EXPENDABLE = ("position", "source", "layouts", "module", "first_weight")


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    if not output.is_printed_table:
        output.show(frame)
        return
    for line in frame.attrs["lines"]:
        say(line)
    if frame.empty and options["by"] == "file":
        say("The program looks up no weights in a .ptd.")
    elif not frame.empty:
        is_by_kernel = options["by"] == "kernel"
        _show_table(output, frame.drop(columns=list(_ONLY_AS_DATA)) if is_by_kernel else frame)
    if inputs := frame.attrs.get("inputs"):
        _show_table(output, pd.DataFrame(inputs))


def _show_table(output: Output, frame: pd.DataFrame) -> None:
    frame = frame.dropna(axis="columns", how="all")
    if "method" in frame and frame["method"].nunique() == 1:
        frame = frame.drop(columns="method")
    say()
    output.show(frame, _EXPENDABLE)
