"""Count the nodes that were delegated and those that stayed on the CPU."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.output.destination import Output, expendable_columns
from etdb.queries.choice import among
from etdb.queries.delegation import DELEGATION_BY
from etdb.queries.delegation.backend_ops import backend_ops
from etdb.queries.delegation.placement import (
    Counts,
    Placement,
    describe_kinds,
    read_placements,
    total,
    total_by_kind,
    total_counts,
)
from etdb.queries.folding import asked_folding, require_foldable
from etdb.results import DelegationBreakdown, DelegationInfo
from etdb.store import schema as s
from etdb.store.folding import Folding
from etdb.store.labels import UNKNOWN_MODULE, common_module, module_label
from etdb.store.names import listed
from etdb.store.rows import Row, grouped
from etdb.store.views import view
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.values.frames import frame
from etdb.values.operator_kinds import BOOKKEEPING, CUSTOM, FUSED, KINDS, ORDINARY, is_conversion

_COUNTS = {"delegated_nodes": int, "non_delegated_nodes": int, "delegated_pct": float}
#: The operators outside delegates, in the order of `KINDS`.
_BY_KIND = {"fallbacks": int, "custom": int, "bookkeeping": int, "fused": int}
_COMPILATION = ("target", "tosa_stage", "compile_specs")
_TRANSPOSES = ("aten.permute_copy.default", "aten.t_copy.default")
_ENDS = ("first_module", "first_op", "last_module", "last_op")


def delegation(
    connection: sa.Connection, name: str | None, by: str, method: str | None, *, fold: bool = False
) -> pd.DataFrame:
    require_choice("by", by, DELEGATION_BY)
    if fold:
        require_foldable(by, ["module"])
    if by == "backend_op":
        return backend_ops(connection, name, method)
    methods = read_placements(connection, name, method)
    if by == "op_type":
        table = _info(connection, methods).get_operator_delegation_dataframe()
        _note_kinds(methods)
        _note_backend_ops(connection, methods)
    elif fold:
        table = _by_module(methods, asked_folding(connection, methods[0].totals.model_id))
    else:
        table = _by_delegate(connection, methods) if by == "delegate" else _TABLES[by](methods)
    counts = table.select_dtypes(include=["Int64", "boolean"]).filter(regex="nodes|delegated")
    if counts.isna().to_numpy().any():
        _explain_unknowns(methods)
    return table


def delegation_info(
    connection: sa.Connection, name: str | None, method: str | None
) -> DelegationInfo:
    methods = read_placements(connection, name, method)
    info = _info(connection, methods)
    if any(
        None in (row.delegated, row.non_delegated) for row in info.delegation_by_operator.values()
    ):
        _explain_unknowns(methods)
    by_type = info.delegation_by_operator
    order = [*_types_in_graph_order(methods), *by_type]
    info.delegation_by_operator = {name: by_type[name] for name in order if name in by_type}
    return info


def _types_in_graph_order(methods: Sequence[Placement]) -> Iterator[str]:
    """Yield operator types as the graphs have them, which is the order that ExecuTorch gives."""
    for method in methods:
        for op in method.operators:
            yield from (op.op_type, "getitem") if op.getitem_count else (op.op_type,)
        if not method.has_graph:
            yield from filter(None, method.kernels)
        elif method.delegates:
            yield "getitem"


def _note_kinds(methods: Sequence[Placement]) -> None:
    """Say which of the nodes outside delegates are no fault, as ExecuTorch's table cannot."""
    counts = total_by_kind(methods)
    if counts[ORDINARY] is None or not (counts[CUSTOM] or counts[BOOKKEEPING]):
        return
    note(f"the operators outside delegates are {describe_kinds(counts)}")
    wrapped = {op.wrapped_op for method in methods for op in method.operators if op.wrapped_op}
    if wrapped:
        note(f"the auto_functionalized nodes call {listed(sorted(wrapped))}")


def _note_backend_ops(connection: sa.Connection, methods: Sequence[Placement]) -> None:
    """Say where to find the delegated operators, if only the blobs have them."""
    bare = [each.id for method in methods if not method.has_graph for each in method.delegates]
    if connection.scalar(sa.select(sa.exists().where(s.backend_op.c.delegate_id.in_(bare)))):
        note(f"{option('by', 'backend_op')} lists the operations that the delegates' blobs hold")


def _explain_unknowns(methods: Sequence[Placement]) -> None:
    for method in methods:
        if not method.has_graph:
            why = "without the edge graph its nodes cannot be counted; load the ETRecord"
        elif method.subgraphs is None and not (method.delegates or method.kernels):
            why = "its graph was saved before lowering; load the .pte"
        elif any(op.is_delegated is None for op in method.operators):
            why = "the files do not say for every node whether it was delegated"
            why += "" if method.has_program else "; the .pte would tell more"
        elif None in method.counts:
            why = "its graph was changed between being recorded and being lowered"
        else:
            continue
        warn(f"some counts of {method.name} are unknown: {why}")


def _info(connection: sa.Connection, methods: Sequence[Placement]) -> DelegationInfo:
    """Add up the methods' rows of the view `delegation`."""
    c = view("delegation").c
    query = sa.select(c.op_type, c.delegated, c.non_delegated)
    query = query.where(among(c.method_id, [method.id for method in methods]))
    by_type: dict[str, Counts] = defaultdict(Counts)
    for op_type, *counts in connection.execute(query.order_by(c.op_type)):
        by_type[op_type] = by_type[op_type].plus(Counts(*counts))
    return DelegationInfo(
        total(method.subgraphs for method in methods),
        *total_counts(methods),
        {name: DelegationBreakdown(name, *counts) for name, counts in by_type.items()},
    )


def _by_method(methods: Sequence[Placement]) -> pd.DataFrame:
    rows = [
        (
            *(m.name, m.subgraphs, *m.counts, m.totals.delegated_pct, m.totals.cpu_kernels),
            *m.on_cpu_by_kind.values(),
        )
        for m in methods
    ]
    columns = {"method": str, "delegated_subgraphs": int, **_COUNTS, "cpu_kernels": int}
    return frame(rows, columns | _BY_KIND)


def _by_backend(methods: Sequence[Placement]) -> pd.DataFrame:
    rows = []
    for method in methods:
        counts = method.counts
        own = []
        for backend in sorted({delegate.backend for delegate in method.delegates}):
            sizes = [d.node_count for d in method.delegates if d.backend == backend]
            is_whole = method.subgraphs is not None
            own.append((backend, len(sizes), total(sizes)) if is_whole else (backend, None, None))
        whole = total(counts)
        for backend, calls, nodes in [*own, ("CPU", 0, counts.non_delegated)]:
            share = 100 * nodes / whole if nodes is not None and whole else None
            rows.append((backend, method.name, calls, nodes, share))
    columns = {"backend": str, "method": str, "delegated_subgraphs": int, "nodes": int}
    return frame(rows, columns | {"nodes_pct": float})


def _by_delegate(connection: sa.Connection, methods: Sequence[Placement]) -> pd.DataFrame:
    rows = []
    for method in methods:
        inside = grouped((op.delegate_id, op) for op in method.operators)
        compilations = _compilations(connection, method)
        for d in method.delegates:
            own = inside[d.id]
            module = module_label(common_module([op.path for op in own])) if own else None
            sizes = (d.node_count, d.output_count, d.size_bytes)
            where = (d.position, method.name, d.backend, d.instruction)
            rows.append((*where, *sizes, module, *compilations[d.id], *_ends(own)))
        _warn_of_unsure_ends(method, inside)
    columns = {"delegate": int, "method": str, "backend": str, "instruction": int}
    columns |= {"nodes": int, "outputs": int, "bytes": int, "module": str}
    return frame(rows, columns | dict.fromkeys([*_COMPILATION, *_ENDS], str))


def _ends(operators: Sequence[Row]) -> tuple[str | None, ...]:
    """Return the module and the operator with which a delegate begins, and those of its end."""
    # Weights are dequantized at the top of a graph, and transposed just before they are used.
    layers = [op for op in operators if not is_conversion(op.op)] or operators
    if not layers:
        return (None,) * len(_ENDS)
    first = next((op for op in layers if op.op not in _TRANSPOSES), layers[0])
    first = first if first.module == layers[0].module else layers[0]
    return first.module, first.op, layers[-1].module, layers[-1].op


def _warn_of_unsure_ends(method: Placement, inside: dict[int | None, list[Row]]) -> None:
    unplaced = [op for op in inside[None] if op.is_delegated is not False]
    if unplaced and len(inside[None]) < len(method.operators):
        warn(
            f"the delegates of {method.name} may begin earlier or end later than shown: the files "
            f"do not say where {counted(len(unplaced), 'operator')} went"
        )


def _compilations(
    connection: sa.Connection, method: Placement
) -> dict[int, tuple[str | None, ...]]:
    """Return each delegate's target, the stage that holds its TOSA graph, and its compile specs."""
    own = s.delegate.c.method_id == method.id
    named = sa.select(s.delegate.c.id, s.stage.c.name)
    named = named.join(s.stage, s.stage.c.id == s.delegate.c.tosa_stage_id)
    stages = {row.id: row.name for row in connection.execute(named.where(own))}
    query = sa.select(s.compile_spec).join(s.delegate).where(own)
    specs = grouped(
        (spec.delegate_id, f"{spec.name}={'0x' if spec.is_hex else ''}{spec.content}")
        for spec in connection.execute(query.order_by(*s.compile_spec.primary_key))
    )
    return {
        d.id: (d.target, stages.get(d.id), "; ".join(specs[d.id]) or None) for d in method.delegates
    }


def _by_module(methods: Sequence[Placement], folding: Folding | None = None) -> pd.DataFrame:
    fold = cache(folding.fold) if folding else str
    rows = []
    for method in methods:
        modules = method.counts_by(lambda op, is_getitem: fold(op.module))
        kinds = method.on_cpu_by(lambda op: f"{op.kind or ORDINARY} {fold(op.module)}")
        instances = Counter(map(fold, {op.module for op in method.operators}))
        if not method.has_graph:
            modules[UNKNOWN_MODULE] = method.counts
            kinds = {f"{kind} {UNKNOWN_MODULE}": n for kind, n in method.on_cpu_by_kind.items()}
        elif method.totals.delegate_outputs != 0:
            modules["(delegate outputs)"] = Counts(0, method.totals.delegate_outputs)
        for name, counts in modules.items():
            on_cpu = (kinds.get(f"{kind} {name}", 0) for kind in KINDS)
            last = () if folding is None else (instances[name] or 1,)
            rows.append((name, method.name, *counts, counts.delegated_pct, *on_cpu, *last))
    columns = {"module": str, "method": str, **_COUNTS, **_BY_KIND}
    return frame(rows, columns if folding is None else columns | {"instances": int})


def _by_operator(methods: Sequence[Placement]) -> pd.DataFrame:
    _explain_unknowns([method for method in methods if not method.has_graph])
    rows = []
    for method in methods:
        numbers = {delegate.id: delegate.position for delegate in method.delegates}
        for op in method.operators:
            where = (op.is_delegated, op.backend, numbers.get(op.delegate_id))
            what = (op.module, op.source, op.kind, op.wrapped_op)
            rows.append((op.operator, method.name, op.op_type, *where, *what))
    columns = {"operator": str, "method": str, "op_type": str, "delegated": bool}
    columns |= {"backend": str, "delegate": int, "module": str, "source": str}
    return frame(rows, columns | {"kind": str, "wrapped_op": str})


_TABLES: dict[str, Callable[[Sequence[Placement]], pd.DataFrame]] = {
    "method": _by_method,
    "backend": _by_backend,
    "module": _by_module,
    "operator": _by_operator,
}


#: For each grouping, the columns to drop from a narrow terminal, in that order.
_EXPENDABLE = {
    "delegate": (
        "outputs",
        "instruction",
        "compile_specs",
        "module",
        "first_op",
        "last_op",
        "bytes",
    ),
    "operator": ("op_type", "delegated", "delegate", "source", "module"),
}
_LONG_HEX = r"(=0x[0-9a-f]{16})[0-9a-f]{4,}"


def _without_plain_kinds(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns about kinds of operator where all are ordinary."""
    others = (CUSTOM, BOOKKEEPING, FUSED)
    plain = [name for name in others if name in frame and not frame[name].any()]
    if len(plain) == len(others):
        plain.append("fallbacks")
    if "kind" in frame:
        plain += ["kind"] * bool((frame["kind"] == ORDINARY).all())
        plain += ["wrapped_op"] * bool(frame["wrapped_op"].isna().all())
    return frame.drop(columns=plain)


def _with_brief_compilation(frame: pd.DataFrame) -> pd.DataFrame:
    """Shorten binary compile specs, and drop the columns about compiling that are empty."""
    specs = frame["compile_specs"].str.replace(_LONG_HEX, r"\1...", regex=True)
    empty = [name for name in _COMPILATION if frame[name].isna().all()]
    return frame.assign(compile_specs=specs).drop(columns=empty)


def show(output: Output, frame: pd.DataFrame, options: dict[str, Any]) -> None:
    by = options["by"]
    if output.is_printed_table:
        frame = _without_plain_kinds(frame)
    if output.is_printed_table and by == "delegate" and not frame.empty:
        frame = _with_brief_compilation(frame)
    output.show(frame, expendable_columns(frame, by, _EXPENDABLE.get(by, ())))
