"""The importer of partitioners' logs. The link step ties their reasons to operators."""

import sqlalchemy as sa

from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.base import Input, ModelImporter, Target
from etdb.ingest.link.derived.reasons import derive_reasons
from etdb.ingest.records.partition_log import PartitionLog
from etdb.ingest.rows.artifacts import Model, artifacts_of, describe_artifact
from etdb.ingest.rows.slots import GRAPH, MAPS, PROGRAM
from etdb.notes import note, warn
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.values.operator_kinds import base_name

_MAX_DOUBTS = 3


class PartitionLogImporter(ModelImporter[PartitionLog]):
    kind = "partition_log"
    description = "partitioners' logs with reasons (XNNPACK gives them only at level DEBUG)"
    depends_on = (PROGRAM, GRAPH, MAPS)  # A new build reuses node names for other nodes.
    shares_files = True

    def claims(self, span: Span) -> bool:
        from etdb.ingest.importers.partition_log.reader import is_partition_log

        return is_partition_log(span)

    def parse(self, span: Span) -> PartitionLog:
        from etdb.ingest.importers.partition_log.reader import read_partition_log

        return read_partition_log(span)

    def describe(self, content: PartitionLog) -> str:
        nodes = {rejection.node for rejection in content.rejections}
        reasons = [counted(len(nodes), "node")] if nodes else []
        if types := {rejection.op for rejection in content.unnamed}:
            reasons.append(counted(len(types), "operator type"))
        if reasons:
            return f"reasons for {' and '.join(reasons)}"
        if content.says_none_rejected:
            return "no node rejected, according to Arm's partitioner"
        return "no reasons, which does not mean that every node was delegated"

    def write(self, target: Target, item: Input[PartitionLog], artifact_id: int) -> None:
        _warn_of_doubts(item)
        log = item.content
        if not (log.rejections or log.unnamed or log.says_none_rejected):
            note(
                f"{item.name} holds no reasons. A partitioner may pass over an operator in "
                "silence; `etdb fallbacks` lists what is on the CPU"
            )
        for position, rejection in enumerate(log.rejections):
            target.writer.add_keyed(
                s.rejection,
                artifact_id=artifact_id,
                position=position,
                table_position=rejection.table,
                node_name=rejection.node,
                reason=rejection.reason,
            )
        for position, unnamed in enumerate(log.unnamed):
            target.writer.add_keyed(
                s.unnamed_rejection,
                artifact_id=artifact_id,
                position=position,
                rejecting_backend=unnamed.backend,
                rejected_op=unnamed.op,
                reason=unnamed.reason,
                rejected_tensors=unnamed.tensors,
                covers_type=unnamed.covers_type,
            )

    def fill_gap(self, target: Target, item: Input[PartitionLog], artifact_id: int) -> None:
        target.writer.delete(s.rejection, s.rejection.c.artifact_id == artifact_id)
        self.write(target, item, artifact_id)

    def refresh(self, writer: Writer, model: Model) -> None:
        connection = writer.connection
        tables = (s.rejection, s.unnamed_rejection)
        rejecting = sa.union(*(sa.select(table.c.artifact_id) for table in tables))
        query = artifacts_of(model.id, self.kind).where(s.artifact.c.id.in_(rejecting))
        logs = connection.scalars(query).all()
        if not logs:
            return
        derive_reasons(writer, model.id)
        nodes = (
            sa.select(s.operator.c.name)
            .select_from(s.operator.join(s.stage).join(s.method))
            .where(s.method.c.model_id == model.id)
        )
        if connection.scalar(nodes.limit(1)) is None:
            warn(
                f"model {model.name!r} has no graph for the partitioner's reasons to refer to; "
                f"load its ETRecord and the log with the same {option('model')}"
            )
            return
        fitting = _naming_any(connection, nodes)
        for artifact_id in sorted(set(logs) - fitting):
            warn(
                f"{describe_artifact(connection, artifact_id)} names no node of model "
                f"{model.name!r}, so none of its reasons is shown"
            )


def _naming_any(connection: sa.Connection, nodes: sa.Select[tuple[str]]) -> set[int]:
    """Return the logs that name one of these nodes, or its operator."""
    named, unnamed = s.rejection.c, s.unnamed_rejection.c
    logs = set(connection.scalars(sa.select(named.artifact_id).where(named.node_name.in_(nodes))))
    ops = connection.scalars(nodes.with_only_columns(s.operator.c.op).distinct())
    bases = {base_name(op).lower() for op in ops}
    rejected = connection.execute(sa.select(unnamed.artifact_id, unnamed.rejected_op).distinct())
    return logs | {log for log, op in rejected if bases.intersection(op.lower().split("."))}


def _warn_of_doubts(item: Input[PartitionLog]) -> None:
    if doubts := item.content.doubts:
        more = f"; and {len(doubts) - _MAX_DOUBTS:,} more" if len(doubts) > _MAX_DOUBTS else ""
        warn(
            f"{item.name}: {'; '.join(doubts[:_MAX_DOUBTS])}{more}. For exact reasons, send the "
            "log straight to a file, or use etdb.collect_reasons()"
        )
