"""Store a method's causes, each with its reason and its fix, and the reasons that are inferred."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from etdb.ingest.backends.partitioners import all_partitioners, partitioner_of
from etdb.ingest.backends.refusals import Refusal, fix_for, logged_cause
from etdb.ingest.link.derived.reasons.grouping import PIECE, ROOT, Cause, group_fallbacks
from etdb.ingest.link.derived.reasons.inferred import Inference, infer_refusals, infer_service
from etdb.ingest.link.derived.reasons.kernels import KernelGraph
from etdb.ingest.link.derived.reasons.nodes import Dataflow, LinkedGraph, is_fallback
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Writer
from etdb.text.words import joined
from etdb.values.operator_kinds import CUSTOM, base_name, is_conversion, kernel_library

_LOGGED = """
SELECT id, reason FROM operator JOIN rejected_operator ON operator_id = id
WHERE stage_id = :stage AND reason IS NOT NULL
"""
#: A copy that was refused for one of these has only the neighbour that it serves to blame.
_SYMPTOMS = ("fallback", "not_quantized")
_COLUMNS = ("cause_kind", "cause_op", "cause_call", "cause_reason", "cause_fix")
_NO_CAUSE = dict.fromkeys(_COLUMNS)


class _Reason(NamedTuple):
    cause: str | None  # As in the column `cause_kind`.
    words: str | None


def write_causes(writer: Writer, method_id: int, stage_id: int | None, has_log: bool) -> None:
    """Write a method's rows of `fallback_root` and, if it has a graph, of `silent_operator`."""
    connection = writer.connection
    graph: Dataflow
    logged: dict[int, str] = {}
    inferred: dict[int, Inference] = {}
    silent: list[Row] = []
    if stage_id is None:
        graph = KernelGraph(connection, method_id)
    else:
        graph = LinkedGraph(connection, stage_id)
        logged = {r.id: r.reason for r in connection.execute(sa.text(_LOGGED), {"stage": stage_id})}
        if any(op.is_delegated for op in graph.operators) or _library(writer, method_id):
            silent = [op for op in graph.operators if is_fallback(op) and op.id not in logged]
        inferred = infer_refusals(graph, (op for op in silent if op.stage != "final"))
    # A log names the nodes of the graph that was lowered. It may rightly name none.
    is_log_read = has_log and stage_id is not None and graph.operators[0].stage != "final"
    judged = _Verdicts(graph, logged, inferred, is_log_read)
    causes = group_fallbacks(graph, judged.is_refused)
    services = {}
    for cause in causes:
        members = [(op, ROOT if op is cause.root else PIECE) for op in cause.pieces]
        for op, role in members + cause.followers:
            place = {"fallback_position": op.position, "root_position": cause.root.position}
            columns = judged.describe(cause) if role == ROOT else _NO_CAUSE
            writer.add_keyed(
                s.fallback_root, method_id=method_id, **place, cause_role=role, **columns
            )
            if is_conversion(op.op):
                services[op.id] = infer_service(op, cause)
    for op in silent:
        found = None if op.stage == "final" else inferred.get(op.id) or services.get(op.id)
        writer.add_keyed(
            s.silent_operator,
            operator_id=op.id,
            inferred_cause=found and found.cause,
            inferred_reason=found and f"inferred: {found.words}",
            is_log_readable=bool(judged.partitioners),
        )


def _library(writer: Writer, method_id: int) -> str | None:
    query = sa.text("SELECT DISTINCT kernel FROM instruction WHERE method_id = :method")
    return kernel_library(writer.connection.scalars(query, {"method": method_id}))


class _Verdicts:
    """What the log and the inferences say of a method's fallbacks, by their ids."""

    def __init__(
        self,
        graph: Dataflow,
        logged: dict[int, str],
        inferred: dict[int, Inference],
        is_log_read: bool,
    ) -> None:
        self._graph, self._logged, self._inferred = graph, logged, inferred
        self.partitioners = list(filter(None, map(partitioner_of, sorted(graph.backends))))
        self._lacks_log = bool(self.partitioners) and not is_log_read
        self._remedies = [remedy for known in self.partitioners for remedy in known.remedies]
        if logged and not graph.backends:  # Only a reason's words tell whose it is.
            self._remedies = [r for known in all_partitioners() for r in known.remedies if r.reason]
        titles = " or ".join(dict.fromkeys(known.title for known in self.partitioners))
        self._backend = f"the {titles} backend" if titles else "the backend"
        self._fixes: dict[Refusal, str] = {}

    def is_refused(self, op: Row) -> bool:
        """Return whether it is known to have a reason of its own to stay on the CPU."""
        cause = self._reason(op).cause
        if cause == "type" and op.id not in self._logged:  # A guess, unless a list says so.
            return any(not known.may_take(op.op) for known in self.partitioners)
        return cause is not None and cause not in _SYMPTOMS

    def describe(self, cause: Cause) -> dict[str, Any]:
        """Return the columns of the root's row."""
        root, call = cause.root, cause.call
        kind, reason = self._reason_for(cause)
        if kind == "dtype" and self._graph.takes_number(root):
            kind = "dynamic_shape"  # XNNPACK calls a size that is not a constant an invalid dtype.
        name = base_name(root.op)
        dtypes = self._graph.dtypes(root)
        refusal = Refusal(name, call.name if call else name, kind, reason or "", dtypes)
        if refusal not in self._fixes:
            self._fixes[refusal] = fix_for(refusal, self._remedies, self._backend, self._lacks_log)
        whole = call.op if call and len(cause.pieces) > 1 else None
        values = kind, whole, call and call.name, reason, self._fixes[refusal]
        return dict(zip(_COLUMNS, values, strict=True))

    def _reason(self, op: Row) -> _Reason:
        if words := self._logged.get(op.id):
            return _Reason(logged_cause(words), words)
        found = self._inferred.get(op.id)
        return _Reason(found.cause, f"inferred: {found.words}") if found else _Reason(None, None)

    def _reason_for(self, cause: Cause) -> _Reason:
        if cause.is_boundary:
            return _Reason("boundary", "the model is quantized, but takes or returns float")
        if cause.root.op_kind == CUSTOM:
            return _Reason("custom", "a custom kernel's tensors are converted on the CPU")
        reason = self._reason(cause.root)
        if reason.words is None or len({op.op for op in cause.pieces}) == 1:
            return reason
        alike = (op for op in cause.pieces if self._reason(op) == reason)
        names = list(
            dict.fromkeys(op.op.partition(".")[2].removesuffix(".default") for op in alike)
        )
        if reason.cause == "type" and cause.root.id not in self._logged:
            verb = "does not support" if self.is_refused(cause.root) else "may not support"
            words = f"inferred: it is decomposed, and {self._backend} {verb} {joined(names)}"
            return _Reason("type", words)
        return _Reason(reason.cause, f"{reason.words} (of the {joined(names)} in it)")
