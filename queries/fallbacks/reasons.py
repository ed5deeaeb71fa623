"""Say why a fallback has no reason, and whether there is a way to get one."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from etdb.notes import note
from etdb.store import schema as s
from etdb.text.numbers import counted
from etdb.text.words import joined

_XNNPACK = "XnnpackBackend"
#: The backends whose partitioners' logs etdb reads.
_BACKENDS = {_XNNPACK, "EthosUBackend", "TOSABackend", "VgfBackend"}
_COLLECT = "lower the model inside `with etdb.collect_reasons()`, and load the result"
_XNNPACK_SILENCE = (
    "At any logging level, XNNPACK is silent on an operator type that it does not support, and on "
    "a few other refusals; to delegate such an operator, rewrite it with supported ones"
)
_ARM_SILENCE = "Arm's partitioner gives none for quantizing and dequantizing at a delegate's edge"


class WhyNoReason(NamedTuple):
    #: A clause to follow a colon, short enough for a finding.
    summary: str
    #: A sentence that says more.
    detail: str | None = None

    def __str__(self) -> str:
        return ". ".join(filter(None, self))


def note_missing_reasons(
    connection: sa.Connection, model_id: int, rows: Iterable[Mapping[str, Any]]
) -> list[str]:
    """Note how many of these fallbacks have no reason, and why. Return the notes."""
    methods = Counter(row["method"] for row in rows if row["reason"] is None)
    causes: Counter[WhyNoReason] = Counter()
    for method, count in methods.items():
        causes[why_no_reason(connection, model_id, method)] += count
    notes = [f"no reason is known for {counted(n, 'fallback')}: {why}" for why, n in causes.items()]
    for message in notes:
        note(message)
    return notes


def why_no_reason(connection: sa.Connection, model_id: int, method: str) -> WhyNoReason:
    """Explain why a fallback of this method has no reason."""
    own = sa.select(s.method.c.id).filter_by(model_id=model_id, name=method)
    linked = sa.select(s.stage.c.name).where(s.stage.c.method_id.in_(own), s.stage.c.is_linked)
    used = sa.select(s.delegate.c.backend).where(s.delegate.c.method_id.in_(own))
    backends = set(connection.scalars(used.distinct()))
    logs = sa.select(s.artifact.c.id).filter_by(model_id=model_id, kind="partition_log")
    rejected = sa.select(s.rejection.c.node_name).where(s.rejection.c.artifact_id.in_(logs))
    nodes = sa.select(s.operator.c.name).select_from(s.operator.join(s.stage).join(s.method))
    nodes = nodes.where(s.method.c.model_id == model_id)

    def exists(query: sa.Select[Any]) -> bool:
        return connection.scalar(query.limit(1)) is not None

    if backends and not backends & _BACKENDS and not exists(rejected):
        return WhyNoReason(
            "etdb reads the reasons of XNNPACK's and Arm's partitioners, and not those for "
            f"{joined(sorted(backends))}; see that partitioner's own log"
        )
    if connection.scalar(linked) in (None, "final"):
        return WhyNoReason(
            "reasons name the nodes of the graph that was lowered, so load the ETRecord",
            None if exists(logs) else f"Also {_COLLECT}",
        )
    if not exists(logs):
        return WhyNoReason(f"no partitioner's log is loaded; {_COLLECT}")
    silence = _XNNPACK_SILENCE if _XNNPACK in backends or not backends else _ARM_SILENCE
    if not exists(rejected):
        # Such a log is recognised only if etdb collected it, or Arm says that it rejected nothing.
        return WhyNoReason("the loaded log holds no reasons", silence)
    if not exists(rejected.where(s.rejection.c.node_name.in_(nodes))):
        return WhyNoReason(f"the loaded log names no node of this model; {_COLLECT}")
    return WhyNoReason("the loaded log gives reasons only for other operators", silence)
