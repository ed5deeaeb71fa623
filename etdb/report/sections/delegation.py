"""The report's sections on what was delegated, and what stayed on the CPU."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from etdb.output.cells import Cells, rows_of, time_unit
from etdb.report import charts
from etdb.report.colours import GREEN, GREY, INK, Palette
from etdb.report.parts import Block, Chart, Figure, Section, TableBlock, by_method, section, tables
from etdb.results import Answer
from etdb.values.operator_kinds import BOOKKEEPING, CUSTOM, FUSED

_INSIDE, _OUTSIDE = "occurrences_in_delegated_graphs", "occurrences_in_non_delegated_graphs"
#: The label and the colour of the operators that belong on the CPU.
_NO_FAULT = dict.fromkeys((CUSTOM, FUSED), ("custom or optimised kernel", GREEN))
_NO_FAULT[BOOKKEEPING] = ("bookkeeping", GREY)


def delegation(answers: Mapping[str, Answer], palette: Palette) -> Section:
    """Chart the answers by op_type and backend, and list every answer as a table."""

    def blocks(_: pd.DataFrame) -> Iterator[Block]:
        types, backends = answers["op_type"].frame, answers["backend"].frame
        if types is not None and backends is not None:
            delegates = sorted(set(backends["backend"].dropna()) - {"CPU"})
            if figure := _types(types, delegates, palette):
                yield Chart({"all methods": figure})
        for table in tables("delegation", answers):
            # Compile specs can hold local paths, which a shared report should not reveal.
            yield replace(table, frame=table.frame.drop(columns="compile_specs", errors="ignore"))

    guide = (
        "The graph's nodes inside and outside delegates, in all methods. Each output of a delegate "
        "is read by a getitem node outside it, which costs no kernel."
    )
    return section("Delegation", guide, answers["method"], blocks)


def _types(frame: pd.DataFrame, backends: list[str], palette: Palette) -> Figure | None:
    types = frame.iloc[:-1]  # The last row is the total.
    known = types.dropna(subset=[_INSIDE, _OUTSIDE])
    known = known.rename(columns={_INSIDE: "delegated", _OUTSIDE: "not delegated"})
    if known.empty:
        return None
    totals = known["delegated"] + known["not delegated"]
    shown = known.loc[totals.sort_values(ascending=False, kind="stable").index[: charts.MAX_BARS]]
    hovers = charts.hovers(shown, "op_type", ["delegated", "not delegated"])
    label = " or ".join(backends)
    inside = palette(label) if len(backends) == 1 else INK
    traces = [
        charts.bars(charts.values(shown, "delegated"), inside, **hovers),
        charts.bars(charts.values(shown, "not delegated"), palette("CPU"), **hovers),
    ]
    layout = charts.bar_layout(shown["op_type"].tolist(), "nodes", barmode="stack")
    if totals.max() < 8:
        layout["xaxis"]["dtick"] = 1
    return Figure(
        traces,
        layout,
        ({label: inside} if backends else {}) | {"CPU": palette("CPU")},
        charts.left_out(len(shown), len(types), "types: the commonest whose counts are known"),
    )


def fallbacks(
    answer: Answer, folded: Answer | None, palette: Palette, causes: Answer | None = None
) -> Section:
    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        charted = frame if folded is None or folded.frame is None else folded.frame
        yield by_method(charted, lambda rows: _costliest(rows, palette("CPU")))
        if causes is not None and causes.frame is not None:
            command = "fallbacks --by cause" + " --fold" * ("instances" in causes.frame)
            yield TableBlock("By cause", causes.frame, command)
        if charted is not frame:
            yield TableBlock("Folded", charted, "fallbacks --fold")
        yield TableBlock("Fallbacks", frame, "fallbacks")

    return section(
        "Fallbacks",
        "The operators that no delegate took. With an ETDump, the costliest come first.",
        answer,
        blocks,
        if_empty="No operator is known to be left on the CPU.",
    )


def _bar_label(row: Cells) -> str:
    """Name a fallback. A folded one is several operators, so it goes by what it calls and where."""
    if row.get("instances") is None or not row["module"]:
        return str(row["operator"] or row["op"])
    return f"{row['module']}: {row['op'].removeprefix('aten.').removesuffix('.default')}"


def _costliest(rows: pd.DataFrame, colour: str) -> Figure | None:
    unit = time_unit(rows, "p50")
    shown = rows.dropna(subset=[f"p50_{unit}"]).head(charts.MAX_BARS)
    if shown.empty:
        return None
    facts = [f"p50_{unit}", "operator", "module", "source", "input_shapes", "reason", "splits"]
    facts += ["inferred_reason", "instances", "kind"]
    hovers = charts.hovers(shown, "op", facts)
    names = list(map(_bar_label, rows_of(shown)))
    keys = [_NO_FAULT.get(kind, ("fallback", colour)) for kind in shown["kind"]]
    return Figure(
        [charts.bars(charts.values(shown, f"p50_{unit}"), [own for _, own in keys], **hovers)],
        charts.bar_layout(names, f"median {unit}"),
        dict(keys) if shown["kind"].isin(list(_NO_FAULT)).any() else {},
        charts.left_out(len(shown), len(rows), "fallbacks: the costliest that were timed"),
    )
