"""Storing the files that describe a model, each part of which fills one place in it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from etdb.ingest import fingerprints
from etdb.ingest.bundles import write_tests
from etdb.ingest.formats.records.graph import Record
from etdb.ingest.formats.records.program import Bundle, Program
from etdb.ingest.graphs import write_export, write_maps
from etdb.ingest.identity import Model
from etdb.ingest.inputs import Input
from etdb.ingest.methods import Methods, drop_unused_methods
from etdb.ingest.places import PREFERENCE, Part, Places
from etdb.ingest.programs import write_program
from etdb.ingest.request import Request
from etdb.ingest.tensors import follow_moved_file
from etdb.notes import warn
from etdb.store.writer import Writer


def store_structure(
    writer: Writer, model: Model, inputs: Sequence[Input], request: Request
) -> bool:
    """Write the rows of each input, and say whether the model changed."""
    places = Places(writer, model, inputs, request.replace)
    methods = Methods(writer, model.id)
    for item in sorted(inputs, key=lambda item: PREFERENCE.index(item.kind)):
        places.fill(item, _parts_of(item, writer, model, methods, request))
        follow_moved_file(writer, model.id, item.span)
    if places.changed:
        drop_unused_methods(writer, model.id)
    return places.changed


def _parts_of(
    item: Input, writer: Writer, model: Model, methods: Methods, request: Request
) -> list[Part]:
    content = item.content
    if isinstance(content, Program):
        return [_program_part(content, writer, model, methods)]
    if isinstance(content, Bundle):
        tests = fingerprints.tests_content(content)
        return [
            _program_part(content.program, writer, model, methods),
            Part("tests", tests, tests, partial(write_tests, writer, methods, content)),
        ]
    assert isinstance(content, Record)
    if not content.exports:
        warn(f"{item.name}: this record holds no graph")
    return _record_parts(content, writer, methods, request)


def _program_part(program: Program, writer: Writer, model: Model, methods: Methods) -> Part:
    methods.learn([method.name for method in program.methods if method.instructions])
    return Part(
        "program",
        fingerprints.program_outline(program),
        program.data.sha256,
        partial(write_program, writer, model.id, methods, program),
    )


def _record_parts(record: Record, writer: Writer, methods: Methods, request: Request) -> list[Part]:
    stated = request.methods[0] if len(request.methods) == 1 else None
    names = [export.method or stated for export in record.exports]
    mapped = [name for name, steps in record.maps.items() if steps]
    methods.learn({*mapped, *filter(None, names)})
    parts = []
    for export, name in zip(record.exports, names, strict=True):
        method_id = methods.id_of(name) if name else methods.id_of_unnamed()
        parts.append(
            Part(
                "graph",
                fingerprints.graph_outline(export.graph),
                fingerprints.export_content(export),
                partial(write_export, writer, method_id, export),
                method_id,
                export.stage,
            )
        )
    if mapped:
        maps = fingerprints.maps_content(record.maps)
        parts.append(Part("maps", maps, maps, partial(write_maps, writer, methods, record.maps)))
    return parts
