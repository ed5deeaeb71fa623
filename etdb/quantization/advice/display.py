"""Print the advice: what to do, the steps, and the lines to paste."""

import pandas as pd

from etdb.output.destination import Output
from etdb.output.terminal import print_labelled, say, visible


def show_advice(output: Output, steps: pd.DataFrame) -> None:
    """Print it all. For a file, write the steps and put the rest on stderr."""
    said = [steps.attrs["headline"], *(f"  {line}" for line in steps.attrs["lines"])]
    code = ["", *steps.attrs["code"].split("\n")] if steps.attrs["code"] else []
    if not output.is_printed_table:
        output.show(steps)
        print_labelled("note", "\n".join(map(visible, [*said, *code])))
        return
    for line in [*said, ""]:
        say(line)
    output.show(steps.round({"sqnr_db": 1}))
    for line in code:
        say(line)
