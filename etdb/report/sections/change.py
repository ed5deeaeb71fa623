"""The report's section on what changed from the baseline."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from etdb.output.cells import time_unit
from etdb.queries.diff.display import summary_lines, with_resolutions
from etdb.report import charts
from etdb.report.colours import BLUE, GREY, INK, PURPLE, RED, SKY
from etdb.report.parts import (
    FOLDED,
    Block,
    Figure,
    Section,
    VerdictBlock,
    by_method,
    section,
    tables,
)
from etdb.results import Answer

_COLOURS = {"slower": RED, "added": PURPLE, "faster": BLUE, "removed": SKY}


def change(answers: Mapping[str, Answer]) -> Section:
    """Chart the answer by module, folded if there is such a one, and list every answer."""

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        lines = [line.replace(" -> ", " → ") for line in summary_lines(frame, frame.attrs["lines"])]
        if frame.empty:
            lines.append("To compare times, load an ETDump of each.")
        yield VerdictBlock(frame.attrs["headline"], lines)
        yield by_method(frame, _largest)
        yield from tables("diff", {by: _for_people(each) for by, each in answers.items()})

    guide = (
        "The change in each module's median time. A whisker is its 95% confidence interval. "
        "A grey bar may be no change at all."
    )
    return section(
        "Change from the baseline", guide, answers.get(f"{FOLDED}module", answers["module"]), blocks
    )


def _for_people(answer: Answer) -> Answer:
    return answer if answer.frame is None else replace(answer, frame=with_resolutions(answer.frame))


def _largest(rows: pd.DataFrame) -> Figure | None:
    unit = time_unit(rows, "change")
    column = f"change_{unit}"
    sizes = rows[column].dropna().abs()
    shown = rows.loc[sizes.nlargest(charts.MAX_BARS).index].sort_values(column, ascending=False)
    if shown.empty:
        return None
    colours = {verdict: _COLOURS.get(verdict, GREY) for verdict in shown["verdict"]}
    facts = ["verdict", f"base_{unit}", f"new_{unit}", column, "change_pct"]
    trace = charts.bars(
        charts.values(shown, column),
        [colours[verdict] for verdict in shown["verdict"]],
        **charts.hovers(shown, "module", facts),
    )
    return Figure(
        [trace, _whiskers(shown, unit)],
        charts.bar_layout(shown["module"].tolist(), f"change in median {unit}"),
        colours,
        charts.left_out(len(shown), len(rows), "modules: those that changed most"),
    )


def _whiskers(rows: pd.DataFrame, unit: str) -> charts.Trace:
    """Draw confidence intervals. Plotly's error bars would show an unknown one as zero width."""
    bounds = (charts.values(rows, f"change_{end}_{unit}") for end in ("low", "high"))
    return charts.lines(
        [x for low, high in zip(*bounds, strict=True) for x in (low, high, None)],
        [y for index in range(len(rows)) for y in (index, index, None)],
        line={"color": INK, "width": 1.5},
    )
