"""The report's section on what changed from the baseline."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from etdb.output.cells import time_unit
from etdb.queries.diff.display import summary_lines, with_resolutions
from etdb.queries.diff.time.medians import (
    ADDED,
    FASTER,
    NEWLY_TIMED,
    NO_LONGER_TIMED,
    REMOVED,
    SLOWER,
)
from etdb.report import charts
from etdb.report.colours import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, SKY, Mark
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
from etdb.report.sections.columns import arranged
from etdb.results import Answer
from etdb.text.numbers import counted

_COLOURS = {
    SLOWER: RED,
    NEWLY_TIMED: ORANGE,
    ADDED: PURPLE,
    FASTER: BLUE,
    NO_LONGER_TIMED: SKY,
    REMOVED: GREEN,
}
_FIRST_COLUMNS = (
    *("module|op_type|backend", "verdict", "change_(ms|cycles)", "change_pct"),
    "(base|new)_(ms|cycles)",
)
_MEANINGS = {
    "change_low_.*": "and the next column bound the 95% confidence interval",
    "instance_change_pct": "is the change in one instance of a repeated block",
}
_NOT_TIMED = "To compare times, load an ETDump of each."
_ONE_SIDED = (
    f'A module that is "{NEWLY_TIMED}" or "{NO_LONGER_TIMED}" was not added or removed, as far as '
    "the files say: one run ties no time to it, as when it is fused or is inside a delegate's "
    "unattributed time."
)


def change(answers: Mapping[str, Answer]) -> Section:
    """Chart the answer by module, folded if there is such a one, and list every answer."""

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        lines = [line.replace(" -> ", " → ") for line in summary_lines(frame, frame.attrs["lines"])]
        if frame.empty:
            if not lines:
                return
            lines.append(_NOT_TIMED)
        yield VerdictBlock(frame.attrs["headline"], lines)
        yield by_method(frame, _largest)
        for table in tables("diff", answers):
            yield arranged(
                replace(table, frame=_for_people(table.frame)), _FIRST_COLUMNS, _MEANINGS
            )

    guide = (
        "The change in each module's own median time, without its submodules. "
        "A grey bar may be no change at all. Of several iterations, the cold first is left out "
        "here, so medians can differ from those in other sections."
    )
    answer = answers.get(f"{FOLDED}module", answers["module"])
    return section("Change from the baseline", guide, answer, blocks, if_empty=_NOT_TIMED)


def _for_people(frame: pd.DataFrame) -> pd.DataFrame:
    """Put the largest changes first, either way, and drop counts of instances that are equal."""
    sizes = frame[f"change_{time_unit(frame, 'change')}"].abs()
    frame = frame.loc[sizes.sort_values(ascending=False, kind="stable").index]
    if "instances" in frame and frame["instances"].equals(frame["base_instances"]):
        frame = frame.drop(columns=["base_instances", "instance_change_pct"])
    return with_resolutions(frame)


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
    has_whiskers = shown[f"change_low_{unit}"].notna().any()
    notes = charts.left_out(len(shown), len(rows), "modules: those that changed most")
    most = rows.loc[sizes.nlargest(1).index].iloc[0]
    return Figure(
        [trace, _whiskers(shown, unit)],
        charts.bar_layout(shown["module"].tolist(), f"change in own median {unit}"),
        {**colours, **({"95% confidence interval": Mark(INK, "line")} if has_whiskers else {})},
        notes + [_ONE_SIDED] * bool({NEWLY_TIMED, NO_LONGER_TIMED} & set(colours)),
        description=f"The change in time of {counted(len(shown), 'module')}. The largest is "
        f"{charts.amount(most[column], unit)}, in {most['module']}: {most['verdict']}.",
    )


def _whiskers(rows: pd.DataFrame, unit: str) -> charts.Trace:
    """Draw confidence intervals. Plotly's error bars would show an unknown one as zero width."""
    bounds = (charts.values(rows, f"change_{end}_{unit}") for end in ("low", "high"))
    return charts.lines(
        [x for low, high in zip(*bounds, strict=True) for x in (low, high, None)],
        [y for index in range(len(rows)) for y in (index, index, None)],
        line={"color": INK, "width": 1.5},
    )
