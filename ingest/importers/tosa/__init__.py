"""The importer of .tosa files, which it ties to the Ethos-U delegates compiled from them."""

import json
import re

import sqlalchemy as sa
from msgspec.structs import replace

from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.base import Input, Target
from etdb.ingest.importers.export import GraphImporter, record_parts
from etdb.ingest.records.graph import Export, Record
from etdb.ingest.rows.artifacts import Model, artifacts_of
from etdb.ingest.rows.slots import PROGRAM, Part
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.store.writer import Writer
from etdb.values.stages import TOSA_STAGE

_TORCH_DTYPES = {"FP32": "float32", "FP16": "float16", "BF16": "bfloat16"}

Signature = tuple[object, ...]


class TosaImporter(GraphImporter):
    kind, description, suffixes, rank = "tosa", "TOSA graphs (.tosa)", (".tosa",), 80
    magic = rb".{4}TOSA"
    depends_on = (PROGRAM,)
    fills_slots_once = True  # Under another name, it would become a second stage.

    def parse(self, span: Span) -> Record:
        """Name the stage after the partition's tag in the file's name, or else after its hash."""
        from etdb.ingest.backends.arm.tosa_graph import as_graph
        from etdb.ingest.backends.arm.tosa_reader import read_tosa

        tag = re.search(r"(?<![a-z])tag\d+", span.path.name if span.path else "")
        stage = TOSA_STAGE + (tag[0] if tag else span.sha256[:8])
        return Record([Export(as_graph(read_tosa(span)), stage)])

    def parts(self, target: Target, item: Input[Record]) -> list[Part]:
        [part] = record_parts(target, item.content)
        return [replace(part, content=item.span.sha256)]

    def link(self, writer: Writer, model: Model) -> None:
        """Tie a file to a delegate if each is the only one with those inputs and outputs."""
        connection = writer.connection
        files = connection.scalars(artifacts_of(model.id, self.kind)).all()
        if not files:
            return
        rows = connection.execute(sa.select(s.stage).where(s.stage.c.artifact_id.in_(files))).all()
        stages = grouped((_signature(connection, r, _graph_tensors(r.id)), r.id) for r in rows)
        is_vela_stream = s.delegate.c.scratch_bytes.is_not(None)
        query = (
            sa.select(s.delegate)
            .join(s.program)
            .where(s.program.c.model_id == model.id, is_vela_stream)
        )
        rows = connection.execute(query).all()
        delegates = grouped((_signature(connection, r, _call_tensors(r.id)), r.id) for r in rows)
        for signature, ids in delegates.items():
            is_certain = len(ids) == len(stages[signature]) == 1
            for delegate_id in ids:
                stage_id = stages[signature][0] if is_certain else None
                writer.update(s.delegate, delegate_id, tosa_stage_id=stage_id)


def _graph_tensors(stage_id: int) -> sa.Executable:
    v = s.value.c
    return (
        sa.select(v.dtype, v.shape)
        .join(s.graph, s.graph.c.id == v.scope_id)
        .where(v.stage_id == stage_id, s.graph.c.kind == "root", v.kind.in_(["input", "output"]))
        .order_by(v.kind, v.position)
    )


def _call_tensors(delegate_id: int) -> sa.Executable:
    return (
        sa.select(s.program_tensor.c.dtype, s.program_tensor.c.shape)
        .select_from(s.instruction.join(s.instruction_tensor).join(s.program_tensor))
        .where(s.instruction.c.delegate_id == delegate_id)
        .order_by(s.instruction_tensor.c.position)
    )


def _signature(connection: sa.Connection, owner: Row, tensors: sa.Executable) -> Signature:
    """Return the method and tensor types. Sizes are sorted, without ones: layouts differ."""
    return owner.method_id, *(
        (
            _TORCH_DTYPES.get(dtype, dtype or "").lower(),
            tuple(sorted(size for size in json.loads(shape or "[]") if size != 1)),
        )
        for dtype, shape in connection.execute(tensors)
    )
