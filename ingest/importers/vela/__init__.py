"""The importer of Vela's reports. All of its files in one load make one estimated run."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from etdb.errors import InputError
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.base import Input, Matcher, RunImporter, Source
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.link.runs.vela_matching import could_be_of
from etdb.ingest.records.program import Bundle, Program
from etdb.ingest.records.vela import Estimate, Layer, Origin
from etdb.notes import note, warn
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Columns, Writer
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.text.words import first_few, joined


class VelaImporter(RunImporter[Any]):
    """An input holds a `VelaFile` until `combine` turns them all into one `Estimate`."""

    kind, is_estimated, companions = "vela", True, ("partition_log", "tosa")

    def claims(self, span: Span) -> bool:
        from etdb.ingest.importers.vela.files import kind_of

        return kind_of(span) is not None

    def read(self, source: Source) -> list[Input[Any]]:
        from etdb.ingest.importers.vela.files import kind_of, read_file

        file = read_file(source.name, source.folder, kind_of(source.span) or "", source.span)
        return [Input(file.name, None, file.folder, file.span, self, file)]

    def read_subfolders(self, folder: Path) -> list[Input[Any]]:
        from etdb.ingest.importers.vela.files import find_in_subfolders

        return [Input(f.name, None, f.folder, f.span, self, f) for f in find_in_subfolders(folder)]

    def combine(self, inputs: list[Input[Any]]) -> list[Input[Any]]:
        others = [item for item in inputs if item.importer is not self]
        programs = [item for item in others if isinstance(item.content, Program | Bundle)]
        if len(others) == len(inputs):
            _note_unread_reports(programs)
            return inputs
        from etdb.ingest.importers.vela.compiling import complete
        from etdb.ingest.importers.vela.files import CSV_KINDS, TOSA, gather, span_of

        files = [  # A .tosa file is stored as a graph, and also says where the layers came from.
            item.content if item.importer is self else self.read(item)[0].content
            for item in inputs
            if item.importer.kind in (self.kind, TOSA)
        ]
        tables = [file for file in files if file.kind in CSV_KINDS]
        if not tables:
            for file in (file for file in files if file.kind != TOSA):
                cause = f"a {file.kind} is read only together with Vela's CSV files"
                if not others:
                    raise InputError(file.name, cause)
                note(f"skipped {file.name}: {cause}")
            return others
        estimate = gather(files)
        for item in programs[:1]:
            program = item.content.program if isinstance(item.content, Bundle) else item.content
            estimate = complete(estimate, files, program)
        name = joined(first_few([table.name for table in tables], 1))
        return [*others, Input(name, "vela", tables[0].folder, span_of(estimate), self, estimate)]

    def describe(self, content: Estimate) -> str:
        layers = counted(sum(len(partition.layers) for partition in content.partitions), "layer")
        return f"an estimate of {counted(len(content.partitions), 'partition')}, {layers}"

    def write(self, writer: Writer, item: Input[Estimate], run_id: int, artifact_id: int) -> None:
        """Write the partitions and layers. Events depend on the model, so linking writes those."""
        for partition in item.content.partitions:
            calls = json.dumps(partition.compiled_calls) if partition.compiled_calls else None
            columns = partition.figures | {"name": partition.name, "compiled_calls": calls}
            partition_id = writer.add(s.vela_partition, run_id=run_id, **columns)
            for position, layer in enumerate(partition.layers):
                writer.add(
                    s.vela_layer,
                    partition_id=partition_id,
                    position=position,
                    name=layer.name,
                    source_op=layer.source_op,
                    op=layer.op,
                    **layer.figures,
                    **_origin(layer),
                )

    def update(self, writer: Writer, item: Input[Estimate], run_id: int, artifact_id: int) -> bool:
        layers = [layer for partition in item.content.partitions for layer in partition.layers]
        return _add_origins(writer, run_id, layers)

    def merge(self, writer: Writer, run_id: int, source: sa.Connection, source_id: int) -> bool:
        """Copy the origins of the layers, which only Vela's debug files give."""
        return _add_origins(writer, run_id, list(_stored_layers(source, source_id).values()))

    def units(self, item: Input[Estimate], options: LoadOptions, stored: Row | None) -> Columns:
        if options.time_unit not in (None, "cycles"):
            warn(f"{option('time_unit')} has no effect on Vela's estimate, which is in cycles")
        units: Columns = {"time_unit": "cycles", "time_unit_is_assumed": False}
        return units if options.clock_hz is None else units | {"clock_hz": options.clock_hz}

    def matcher(self, content: Estimate) -> Matcher:
        return lambda connection, model_id, _: could_be_of(connection, content, model_id)


def _note_unread_reports(programs: Sequence[Input[Any]]) -> None:
    """Point to an export's intermediate files, if they are below a folder that was named."""
    for item in (item for item in programs if item.folder):
        for report in sorted(Path(item.name).parent.glob("*/output/out_summary_*.csv"))[:1]:
            note(f"for Vela's estimate of each layer's cycles, load {report.parents[1]} as well")


def _add_origins(writer: Writer, run_id: int, layers: Sequence[Layer]) -> bool:
    """Update the stored layers for which more of the origin is known. Return whether any were."""
    stored = _stored_layers(writer.connection, run_id)
    better = [
        {"id": id_, **_origin(new)}
        for (id_, old), new in zip(stored.items(), layers, strict=True)
        if _count_known(new.origin) > _count_known(old.origin)
    ]
    writer.update_many(s.vela_layer, better)
    return bool(better)


def _stored_layers(connection: sa.Connection, run_id: int) -> dict[int, Layer]:
    """Return an estimate's layers by id, in order, without their figures."""
    query = sa.select(s.vela_layer).join(s.vela_partition).order_by(s.vela_layer.c.id)
    layers = {}
    for row in connection.execute(query.where(s.vela_partition.c.run_id == run_id)):
        origin = Origin(*(getattr(row, name) for name in Origin._fields))
        layers[row.id] = Layer(row.name, row.source_op, row.op, {}, origin, row.note)
    return layers


def _count_known(origin: Origin) -> int:
    return sum(fact is not None for fact in origin)


def _origin(layer: Layer) -> Columns:
    return {**layer.origin._asdict(), "note": layer.note}
