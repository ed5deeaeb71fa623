"""The report's section on an LLM's tokens a second, and how decode slows along the context."""

from collections.abc import Iterator, Mapping

import pandas as pd

from etdb.output.cells import rows_of, time_unit
from etdb.queries.diff.workload import describe_positions
from etdb.report import charts
from etdb.report.colours import BLUE, pale
from etdb.report.parts import Block, Chart, Figure, Section, VerdictBlock, section, tables
from etdb.results import Answer
from etdb.text.words import sentence


def llm(answers: Mapping[str, Answer]) -> Section:
    """Chart `answers["position"]`, and list every answer as a table."""

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        yield VerdictBlock(frame.attrs["headline"], frame.attrs["lines"])
        bands = answers["position"]
        if bands.frame is not None and len(bands.frame) > 1:
            notes = [sentence(note) for note in bands.notes if note not in answers["phase"].notes]
            yield Chart({"decode": _by_position(bands.frame, notes)})
        yield from tables("llm", answers)

    guide = "A prefill takes in the prompt. Each decode step then adds one token of the reply."
    return section("LLM", guide, answers["phase"], blocks)


def _by_position(bands: pd.DataFrame, notes: list[str]) -> Figure:
    unit = time_unit(bands, "p50")
    bands = bands.assign(
        middle=(bands["first_position"] + bands["last_position"]) / 2,
        title=[
            describe_positions((r["first_position"], r["last_position"])) for r in rows_of(bands)
        ],
    )
    facts = [f"p50_{unit}", f"p10_{unit}", f"p90_{unit}", "p50_tokens_per_s", "steps"]
    medians = charts.lines(
        charts.values(bands, "middle"),
        charts.values(bands, f"p50_{unit}"),
        mode="lines+markers",
        line={"color": BLUE},
        **charts.hovers(bands, "title", facts),
    )
    span = int(bands["last_position"].max() - bands["first_position"].min())
    layout = charts.layout(
        280,
        xaxis=charts.counting_axis("position in the context", span),
        yaxis=charts.axis(f"{unit} a decode step, in the model", rangemode="tozero"),
    )
    legend = {"median": BLUE, "10th to 90th percentile": pale(BLUE)}
    return Figure([charts.spread_band(bands, "middle", unit), medians], layout, legend, notes)
