"""The report's sections on what was delegated, and what stayed on the CPU."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import pandas as pd

from etdb.output.cells import Cells, rows_of, time_unit
from etdb.queries.fallbacks.display import few_splits
from etdb.report import charts
from etdb.report.colours import GREEN, GREY, INK, Palette
from etdb.report.parts import Block, Chart, Figure, Section, TableBlock, by_method, section, tables
from etdb.report.sections.columns import arranged
from etdb.results import Answer
from etdb.text.numbers import counted
from etdb.values.operator_kinds import BOOKKEEPING, CUSTOM, FUSED

_INSIDE, _OUTSIDE = "occurrences_in_delegated_graphs", "occurrences_in_non_delegated_graphs"
#: The label and the colour of the operators that belong on the CPU.
_NO_FAULT = dict.fromkeys((CUSTOM, FUSED), ("custom or optimised kernel", GREEN))
_NO_FAULT[BOOKKEEPING] = ("bookkeeping", GREY)
_GETITEM = "getitem"
_DELEGATION_MEANINGS = {
    "delegated_subgraphs": "counts the delegates",
    "cpu_kernels": "counts the program's calls of kernels outside them",
    "custom": "kernels were chosen for the CPU",
    "bookkeeping": "is asserts and arithmetic on sizes",
    "fused": "nodes were merged into another's kernel",
}
_FALLBACK_COLUMNS = (
    *("module", "op", "fallbacks|operators", "(p50|time)_(ms|cycles)", "splits", "reason"),
    *("(typical_)?share_pct", "max_saving_(ms|cycles)", "fix", "operator", "source"),
)
#: A cause's columns that have a table of their own: out of sight, long texts still stretch rows.
_ABOUT_A_FIX = "^(fix|max_.*|includes|saving_note)$"
_FALLBACK_MEANINGS = {
    "splits": "names the delegates that a fallback keeps apart: 0→1 means that data leaves "
    "delegate 0, passes through it on the CPU, and enters delegate 1",
    "max_saving_(ms|cycles)": "is the most that a fix could save",
    "max_merges": "is how many fewer delegates there could then be",
}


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
            frame = table.frame.drop(columns="compile_specs", errors="ignore")
            frame = frame.rename(columns={_INSIDE: "delegated", _OUTSIDE: "non_delegated"})
            yield arranged(replace(table, frame=frame), [*frame.columns[:1]], _DELEGATION_MEANINGS)

    guide = "The graph's nodes inside and outside delegates, by type, in all methods."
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
    is_free = shown["op_type"].eq(_GETITEM) & shown["not delegated"].gt(0)
    outside = [GREY if own else palette("CPU") for own in is_free]
    traces = [
        charts.bars(charts.values(shown, "delegated"), inside, **hovers),
        charts.bars(charts.values(shown, "not delegated"), outside, **hovers),
    ]
    layout = charts.bar_layout(shown["op_type"].tolist(), "nodes", barmode="stack")
    if totals.max() < 8:
        layout["xaxis"]["dtick"] = 1
    legend = ({label: inside} if backends else {}) | {"CPU": palette("CPU")}
    if is_free.any():
        legend["only picks an output, and runs no kernel"] = GREY
    return Figure(
        traces,
        layout,
        legend,
        charts.left_out(len(shown), len(types), "types: the commonest whose counts are known"),
        description=f"Nodes by operator type: {known['delegated'].sum():,} are delegated, and "
        f"{known['not delegated'].sum():,} are not.",
    )


def fallbacks(
    answer: Answer,
    folded: Answer | None,
    palette: Palette,
    causes: Answer | None = None,
    said: Sequence[str] = (),
) -> Section:
    """Chart and list the fallbacks. Of the notes `said` with the times, only warnings recur."""

    def blocks(frame: pd.DataFrame) -> Iterator[Block]:
        charted = frame if folded is None or folded.frame is None else folded.frame
        yield by_method(charted, lambda rows: _costliest(rows, palette("CPU")))
        if causes is not None and causes.frame is not None:
            yield from _cause_tables(causes.frame)
        if charted is not frame:
            yield _fallback_table("By folded operator", charted, "fallbacks --fold")
        yield _fallback_table("By operator", frame, "fallbacks")

    notes = tuple(note for note in answer.notes if note in answer.warnings or note not in said)
    return section(
        "Fallbacks",
        "The operators that no delegate took, the costliest first if they were timed. A cause is "
        "an operator together with the fallbacks that exist only because of it.",
        replace(answer, notes=notes),
        blocks,
        if_empty="No operator is known to be left on the CPU.",
    )


def _cause_tables(causes: pd.DataFrame) -> Iterator[TableBlock]:
    command = "fallbacks --by cause" + " --fold" * ("instances" in causes)
    about_fixes = list(causes.filter(regex=_ABOUT_A_FIX))
    yield _fallback_table("By cause", causes.drop(columns=about_fixes), command)
    fixes = causes.dropna(subset="fix").filter(["module", "op", *about_fixes, "method", "phase"])
    table = TableBlock("Fixes", _with_short_ops(fixes), command)
    yield arranged(table, _FALLBACK_COLUMNS, _FALLBACK_MEANINGS)


def _fallback_table(title: str, frame: pd.DataFrame, command: str) -> TableBlock:
    """Give every row a reason, if only "unknown", and keep it and the splits in view."""
    shortened = cache(lambda splits: few_splits(splits).replace("->", "→"))
    shown = _with_short_ops(frame).assign(
        reason=list(map(_reason, rows_of(frame.filter(["reason", "inferred_reason", "kind"])))),
        splits=[splits and shortened(splits) for splits in charts.values(frame, "splits")],
    )
    shown = shown.drop(columns="inferred_reason", errors="ignore")
    return arranged(TableBlock(title, shown, command), _FALLBACK_COLUMNS, _FALLBACK_MEANINGS)


def _with_short_ops(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(op=frame["op"].map(cache(_short_op), na_action="ignore"))


def _reason(row: Cells) -> str:
    known: str | None = row["reason"] or row.get("inferred_reason")
    return known or (_NO_FAULT[row["kind"]][0] if row["kind"] in _NO_FAULT else "unknown")


def _short_op(op: str) -> str:
    """Leave out ExecuTorch's own namespaces, and the default overload."""
    return re.sub(r"^(aten|quantized_decomposed|dim_order_ops)\.|\.default$", "", op)


def _bar_label(row: Cells) -> str:
    """Name a fallback. Where it is and what it calls say more than a node's name."""
    if not row["module"] or not row["op"]:
        return str(row["operator"] or row["op"])
    return f"{row['module']}: {_short_op(row['op'])}"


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
        charts.left_out(len(shown), len(rows), "operators on the CPU: the costliest timed ones"),
        description=f"The time of {counted(len(shown), 'operator')} on the CPU. The costliest is "
        f"{names[0]}, with {charts.amount(shown[f'p50_{unit}'].iloc[0], unit)}.",
    )
