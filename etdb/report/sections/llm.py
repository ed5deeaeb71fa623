"""The report's section on an LLM's phases, and how decode slows along the context."""

from collections.abc import Iterator, Mapping

import pandas as pd

from etdb.output.cells import Cells, rows_of, time_unit
from etdb.queries.diff.time.workload import describe_positions
from etdb.queries.llm.display import GAIN_NOTE, without_repeats
from etdb.queries.llm.growth import GROWS, Growth
from etdb.queries.llm.headline import WALL_CLOCK, in_model_pct
from etdb.report import charts
from etdb.report.colours import BLUE, GREEN, GREY, RED, Mark, pale
from etdb.report.labelled_bars import LabelledBar, labelled_bars
from etdb.report.parts import Block, Chart, Figure, Section, TableBlock, VerdictBlock, section
from etdb.results import Answer
from etdb.store.labels import shared_label
from etdb.text.numbers import counted, number, quantity, whole_percent
from etdb.text.words import sentence
from etdb.timing.phases import DECODE, PREFILL

_COLOURS = {PREFILL: GREEN, DECODE: BLUE}


def llm(answers: Mapping[str, Answer]) -> Section:
    """Chart the answers by phase and by position, and list every answer as a table."""

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        yield VerdictBlock(frame.attrs["headline"], frame.attrs["lines"])
        yield Chart({"phases": _phases(frame)})
        bands = answers["position"]
        if bands.frame is not None and len(bands.frame) > 1:
            notes = [sentence(note) for note in bands.notes if note not in answers["phase"].notes]
            figure = _by_position(bands.frame, _growth(answers["phase"]), notes)
            yield Chart({DECODE: figure}, title="Decode by position")
        for by, answer in answers.items():
            if answer.frame is not None and (by != "generation" or frame["generations"].max() > 1):
                yield TableBlock(
                    "Growth by module" if by == "module" else f"By {by}",
                    without_repeats(answer.frame),
                    f"llm --by {by}",
                    [*answer.notes, *[GAIN_NOTE] * (by == "module")],
                    answer.warnings,
                )

    guide = "A prefill takes in the prompt. Each decode step then adds one token of the reply."
    return section("LLM", guide, answers["phase"], blocks)


def _phases(frame: pd.DataFrame) -> Figure:
    """Chart the phases in the order in which they happen: their times, and their rates."""
    rows = sorted(rows_of(frame), key=lambda row: row["phase"] == DECODE)
    is_shared = len({row["phase"] for row in rows}) < len(rows)
    labels = [row["phase"] + f" ({row['method']})" * is_shared for row in rows]
    times = list(map(_time, labels, rows))
    if (load := rows[0]["load_ms"]) is not None:
        times.insert(0, LabelledBar("load", load, quantity(load, "ms"), GREY))
    clock = "in the model" if rows[0]["basis"] != WALL_CLOCK else "by the clock"
    groups = {f"Time {clock}": times, "Tokens a second": list(map(_rate, labels, rows))}
    description = f"Bars of each phase's time and tokens a second. {frame.attrs['headline']}"
    return Figure(*labelled_bars(groups), description=description)


def _time(label: str, row: Cells) -> LabelledBar:
    time, tokens, share = row["time_ms"], row["tokens"], in_model_pct(row)
    amount = "unknown" if time is None else quantity(time, "ms")
    amount += f" for {counted(tokens, 'token')}" if tokens else ""
    facts = [f"in {counted(row['calls'], 'call')}"] if row["calls"] else []
    facts += [f"{whole_percent(share)} of it in the model"] if share else []
    return LabelledBar(label, time, amount, _COLOURS[row["phase"]], facts)


def _rate(label: str, row: Cells) -> LabelledBar:
    rate = row["tokens_per_s"]
    amount = "unknown" if rate is None else number(rate, 3)
    return LabelledBar(label, rate, amount, _COLOURS[row["phase"]])


def _growth(phases: Answer) -> Growth | None:
    """Return the trend of the layers that slow down along the context, if any do."""
    assert phases.with_kinds is not None
    growth, _ = phases.with_kinds["_growth"].iloc[0] or (None, None)
    return growth if growth and growth.verdict == GROWS else None


def _by_position(bands: pd.DataFrame, growth: Growth | None, notes: list[str]) -> Figure:
    unit = time_unit(bands, "p50")
    origin = "reply" if bands.attrs["counts_from_reply"] else "context"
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
        xaxis=charts.counting_axis(f"position in the {origin}", span),
        yaxis=charts.axis(f"{unit} a decode step, in the model", rangemode="tozero"),
    )
    traces = [charts.spread_band(bands, "middle", unit), medians]
    legend: dict[str, str | Mark] = {
        "median step": Mark(BLUE, "line"),
        "10th to 90th percentile": pale(pale(BLUE)),
    }
    if growth:
        positions, times = zip(*growth.ends, strict=True)
        traces.append(charts.lines(positions, times, line={"color": RED, "dash": "dash"}))
        growing = shared_label([layer.name for layer in growth.layers if layer.grows])
        legend[f"trend of {growing}"] = Mark(RED, "dash")
    first, *_, last = rows_of(bands)
    return Figure(
        traces,
        layout,
        legend,
        notes,
        description=(
            f"A line of the median decode step, from {quantity(first[f'p50_{unit}'], unit)} at "
            f"{first['title']} to {quantity(last[f'p50_{unit}'], unit)} at {last['title']}."
        ),
    )
