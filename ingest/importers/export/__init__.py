"""Importers of exported graphs: ETRecords and .pt2 files."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from etdb.errors import UsageError
from etdb.ingest.decoding.span import Span, hash_ahead
from etdb.ingest.importers.base import Input, ModelImporter, Source, Target
from etdb.ingest.importers.export.archives import is_pt2, is_record
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.records.graph import Record
from etdb.ingest.rows import fingerprints
from etdb.ingest.rows.graphs import write_export, write_maps
from etdb.ingest.rows.slots import CASES, GRAPH, MAPS, Part
from etdb.ingest.rows.test_cases import write_record_cases
from etdb.notes import warn
from etdb.store.names import listed
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.values.stages import TOSA_STAGE


class GraphImporter(ModelImporter[Record]):
    """The base of every importer that reads graphs into a `Record`."""

    slots = (GRAPH, CASES, MAPS)
    #: True if the user may say which stage the graph is.
    takes_stage = False
    no_graph_warning = "this record holds no graph"

    def read(self, source: Source) -> list[Input[Record]]:
        inputs = super().read(source)
        exports = (export for item in inputs for export in item.content.exports)
        hash_ahead(weight.data for export in exports for weight in export.weights.values())
        return inputs

    def describe(self, content: Record) -> str:
        sizes: dict[str, int] = {}
        for export in content.exports:
            sizes[export.stage] = sizes.get(export.stage, 0) + len(export.graph.nodes)
        stages = [f"{counted(size, 'operator')} at {stage}" for stage, size in sizes.items()]
        return ", ".join(stages) or "no graph"

    def parts(self, target: Target, item: Input[Record]) -> list[Part]:
        if any(export.stage.startswith(TOSA_STAGE) for export in item.content.exports):
            raise UsageError(
                f"{item.name}: only a TOSA graph's stage may begin with {TOSA_STAGE!r}"
            )
        if not item.content.exports:
            warn(f"{item.name}: {self.no_graph_warning}")
        return record_parts(target, item.content)

    def with_record(self, item: Input[Record], record: Record) -> Input[Record]:
        """Return the input with other content."""
        return replace(item, content=record)


class EtrecordImporter(GraphImporter):
    kind, description, suffixes, rank = "etrecord", "ETRecords", (".etrecord",), 50

    def claims(self, span: Span) -> bool:
        return is_record(span)

    def parse(self, span: Span) -> Record:
        from etdb.ingest.importers.export.etrecord import read_record

        return read_record(span)


class Pt2Importer(GraphImporter):
    kind, description, suffixes, rank = "pt2", "exported programs (.pt2)", (".pt2",), 70
    takes_stage = True
    no_graph_warning = "this package holds no graph; AOTInductor saves only compiled code"

    def claims(self, span: Span) -> bool:
        return is_pt2(span)

    def parse(self, span: Span) -> Record:
        from etdb.ingest.importers.export.pt2 import read_pt2

        return read_pt2(span)

    def apply_options(self, inputs: list[Input[Any]], options: LoadOptions) -> list[Input[Any]]:
        """Move the load's one .pt2 or live graph to the stage that the user named."""
        if options.stage is None:
            return inputs
        graphs = {
            item: item.importer
            for item in inputs
            if isinstance(item.importer, GraphImporter) and item.importer.takes_stage
        }
        stages = {export.stage for item in graphs for export in item.content.exports}
        if len(graphs) != 1 or len(stages) != 1:
            found = listed(list(dict.fromkeys(item.name for item in graphs))) if graphs else "none"
            found += f", at {listed(sorted(stages))}" if len(stages) > 1 else ""
            raise UsageError(
                f"{option('stage')} applies to one .pt2 or live object that holds one stage, "
                f"but this load holds {found}"
            )
        [(chosen, importer)] = graphs.items()
        exports = [replace(export, stage=options.stage) for export in chosen.content.exports]
        moved = importer.with_record(chosen, replace(chosen.content, exports=exports))
        return [moved if item is chosen else item for item in inputs]


def record_parts(target: Target, record: Record) -> list[Part]:
    """Return a part for each graph, and for the maps and example inputs if there are any."""
    writer, methods = target.writer, target.methods
    stated = target.options.methods[0] if len(target.options.methods) == 1 else None
    names = [export.method or stated for export in record.exports]
    mapped = [name for name, steps in record.maps.items() if steps]
    methods.learn({*mapped, *filter(None, names)})
    parts = []
    for export, name in zip(record.exports, names, strict=True):
        if name is None and len(mapped) > 1:
            # The rest of the record is worth having without it.
            warn(
                f"left out the {export.stage} graph, which does not say which of "
                f"{listed(sorted(mapped))} it is; load the record again with {option('method')}"
            )
            continue
        method_id = methods.id_of(name) if name else methods.id_of_unnamed()
        outline = fingerprints.graph_outline(export.graph)
        content = fingerprints.export_content(export, outline)
        write = partial(write_export, writer, method_id, export)
        parts.append(Part(GRAPH, outline, content, write, method_id, export.stage))
    if mapped:
        maps = fingerprints.maps_content(record.maps)
        if record.cases:
            # Examples are no part of a build, so two records never conflict over them.
            parts.append(
                Part(CASES, "", "", partial(write_record_cases, writer, methods, record.cases))
            )
        parts.append(Part(MAPS, maps, maps, partial(write_maps, writer, methods, record.maps)))
    return parts
