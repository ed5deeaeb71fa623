"""The commands that answer a question about one model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from etdb import connect
from etdb.cli.shared import (
    by_option,
    command,
    db_argument,
    depth_option,
    method_option,
    name_argument,
    output_options,
    warmup_option,
)
from etdb.options import DELEGATION_BY, LATENCY_BY, TESTS_BY
from etdb.output.destination import Output

if TYPE_CHECKING:
    import pandas as pd

# What a narrow terminal can do without, the least missed first. `min_` stands for `min_ms` and
# `min_cycles`. The mean, the median and the share always stay.
_DELEGATION_EXTRAS = {
    "delegate": ("outputs", "bytes", "instruction"),
    "operator": ("op_type", "delegated", "delegate", "source", "module"),
}
_LATENCY_EXTRAS = ("min_", "p10_", "max_", "coldstart_", "p90_", "backend", "source", "module")


@command("etdb delegation models.etdb", "etdb delegation models.etdb mv2 --by module -o nodes.csv")
@db_argument
@name_argument
@by_option(DELEGATION_BY)
@method_option
@output_options
def delegation(db: str, output: Output, **options: Any) -> None:
    """Count the nodes inside and outside delegates."""
    with connect(db) as database:
        frame = database.delegation(**options)
    output.show(frame, _expendable(frame, options["by"], _DELEGATION_EXTRAS.get(options["by"], ())))


@command(
    "etdb latency models.etdb",
    "etdb latency models.etdb mv2@pixel --by module --depth 2 --warmup 1",
)
@db_argument
@name_argument
@by_option(LATENCY_BY)
@method_option
@warmup_option(default=0)
@depth_option
@output_options
def latency(db: str, output: Output, **options: Any) -> None:
    """Say where the time goes, slowest median first.

    Rows do not overlap, so mean_ms adds up to the method's mean; time that belongs to no operator
    has a row in parentheses. By iteration or event, the rows are what was recorded, and events
    nest.
    """
    with connect(db) as database:
        frame = database.latency(**options)
    if output.format == "table":
        frame = _for_reading(frame, options["by"])
    output.show(frame, _expendable(frame, options["by"], _LATENCY_EXTRAS))


def _for_reading(frame: pd.DataFrame, by: str) -> pd.DataFrame:
    """Leave out what only programs need: empty columns, repeats, and names that are JSON."""
    frame = frame.dropna(axis="columns", how="all") if len(frame) else frame
    if by == "iteration":
        frame = frame.filter(regex="^(iteration|method|p50_.*|outlier)$")
        return frame.rename(columns=lambda name: name.replace("p50_", "time_"))
    if by == "event" and "kernel" in frame:
        is_json = frame["name"].str.startswith("{") & frame["kernel"].notna()
        return frame.assign(name=frame["name"].mask(is_json, frame["kernel"])).drop(
            columns="kernel"
        )
    return frame


def _expendable(frame: pd.DataFrame, by: str, extras: Sequence[str]) -> list[str]:
    """The columns that say the same in every row, and then the extras; never the grouping's."""
    names = [
        name
        for name in ("method", "count")
        if name in frame and frame[name].nunique(dropna=False) == 1
    ]
    for extra in extras:
        names += [name for name in frame.columns if extra in (name, name.rpartition("_")[0] + "_")]
    return [name for name in names if name != by]


@command("etdb tests models.etdb mv2", "etdb tests models.etdb mv2 --by attachment")
@db_argument
@name_argument
@by_option(TESTS_BY)
@method_option
@output_options
def tests(db: str, output: Output, **options: Any) -> None:
    """List a bundled program's test inputs and expected outputs."""
    with connect(db) as database:
        frame = database.tests(**options)
    zeros = [name for name in frame.columns if name.endswith("_count") and not frame[name].any()]
    output.show(frame, _expendable(frame, options["by"], [*zeros, "tensor_id"]))
