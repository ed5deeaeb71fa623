"""Say why no log gives a fallback's reason, and whether there is a way to get one."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from etdb.notes import note
from etdb.store import schema as s
from etdb.store.rows import grouped
from etdb.text.numbers import counted
from etdb.text.words import joined

_COLLECT = "lower the model inside `with etdb.collect_reasons()`, and load the result"
_SILENCE = (
    "A partitioner passes over some operators in silence, at any logging level; to delegate such "
    "an operator, rewrite it with supported ones"
)


class WhyNoReason(NamedTuple):
    #: A clause to follow a colon, short enough for a finding.
    summary: str
    #: A sentence that says more.
    detail: str | None = None

    def __str__(self) -> str:
        return ". ".join(filter(None, self))


def note_missing_reasons(
    connection: sa.Connection,
    model_id: int,
    rows: Iterable[Mapping[str, Any]],
    libraries: Mapping[str, str],
) -> list[str]:
    """Note how many of these fallbacks have no logged reason, and why. Return the notes."""
    why_in = cache(
        lambda method: why_no_reason(connection, model_id, method, libraries.get(method))
    )
    missing = (row for row in rows if row["reason"] is None)
    notes = []
    for why, own in grouped((why_in(row["method"]), row) for row in missing).items():
        words = f"no reason is known for {counted(len(own), 'fallback')}"
        if inferred := sum(row["inferred_reason"] is not None for row in own):
            words = f"the reason for {counted(inferred, 'fallback')} is inferred"
            if unknown := len(own) - inferred:
                words += f", and none is known for {unknown:,} more"
        notes.append(f"{words}: {why}")
        note(notes[-1])
    return notes


def why_no_reason(
    connection: sa.Connection, model_id: int, method: str, library: str | None
) -> WhyNoReason:
    """Explain why no log gives the reason for a fallback of this method.

    `library` is the method's `Placement.kernel_library`.
    """
    if library:
        return WhyNoReason(f"{library} has no partitioner, and so no log of reasons")
    own = sa.select(s.method.c.id).filter_by(model_id=model_id, name=method)
    linked = sa.select(s.stage.c.name).where(s.stage.c.method_id.in_(own), s.stage.c.is_linked)
    logs = sa.select(s.artifact.c.id).filter_by(model_id=model_id, kind="partition_log")
    named, unnamed = (
        sa.select(table.c.position).where(table.c.artifact_id.in_(logs))
        for table in (s.rejection, s.unnamed_rejection)
    )
    nodes = sa.select(s.operator.c.name).select_from(s.operator.join(s.stage).join(s.method))
    nodes = nodes.where(s.method.c.model_id == model_id)
    silent = nodes.join(s.silent_operator).where(s.method.c.name == method)

    def exists(query: sa.Select[Any]) -> bool:
        return connection.scalar(query.limit(1)) is not None

    has_reasons = exists(named) or exists(unnamed)
    if not has_reasons and exists(silent.where(~s.silent_operator.c.is_log_readable)):
        used = sa.select(s.delegate.c.backend).where(s.delegate.c.method_id.in_(own)).distinct()
        backends = joined(sorted(connection.scalars(used)))
        return WhyNoReason(f"etdb does not read the log of the partitioner for {backends}")
    if connection.scalar(linked) in (None, "final"):
        return WhyNoReason(
            "reasons name the nodes of the graph that was lowered, so load the ETRecord",
            None if exists(logs) else f"Also {_COLLECT}",
        )
    if not exists(logs):
        return WhyNoReason(f"no partitioner's log is loaded; {_COLLECT}")
    if not has_reasons:
        return WhyNoReason("the loaded log holds no reasons", _SILENCE)
    names_a_node = exists(named.where(s.rejection.c.node_name.in_(nodes)))
    if names_a_node or exists(nodes.join(s.rejected_operator)):
        return WhyNoReason("the loaded log gives reasons only for other operators", _SILENCE)
    return WhyNoReason(f"the loaded log names no node of this model; {_COLLECT}")
