"""Storing the files that describe a model, each part of which fills one place in it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import sqlalchemy as sa
from msgspec.structs import replace

from etdb.errors import UsageError
from etdb.ingest.identity import Model, describe_artifact
from etdb.ingest.importers.partition_log.rows import store_log, warn_of_stray_logs
from etdb.ingest.importers.program.data_file_rows import write_data_file
from etdb.ingest.importers.program.rows import write_program
from etdb.ingest.importers.tosa.stages import stored_tosa_files, tie_tosa_files
from etdb.ingest.inputs import Input
from etdb.ingest.places import PREFERENCE, Part, Places
from etdb.ingest.records.graph import Record
from etdb.ingest.records.partition_log import PartitionLog
from etdb.ingest.records.program import Bundle, DataFile, Program
from etdb.ingest.request import Request
from etdb.ingest.rows import fingerprints
from etdb.ingest.rows.graphs import write_export, write_maps
from etdb.ingest.rows.methods import ASSUMED_NAME, Methods, drop_unused_methods
from etdb.ingest.rows.remove import drop_artifact
from etdb.ingest.rows.tensors import follow_moved_file
from etdb.ingest.rows.test_cases import write_record_cases, write_tests
from etdb.notes import warn
from etdb.options import TOSA_STAGE
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.writer import Writer
from etdb.text.numbers import counted


def store_structure(
    writer: Writer, model: Model, inputs: Sequence[Input], request: Request
) -> bool:
    """Write the rows of each input, and say whether the model changed."""
    places = Places(writer, model, inputs, request.replace)
    methods = Methods(writer, model.id)
    logs = {item: item.content for item in inputs if isinstance(item.content, PartitionLog)}
    others = [item for item in inputs if item not in logs]
    for item in sorted(others, key=lambda item: PREFERENCE.index(item.kind)):
        places.fill(item, _parts_of(item, writer, model, methods, request))
        follow_moved_file(writer, model.id, item.span)
    if places.changed:
        _refuse_homeless_graphs(writer, model, methods, inputs, request.replace)
        drop_unused_methods(writer, model.id)
        tie_tosa_files(writer, model.id)
    for item, log in logs.items():
        store_log(writer, model, item, log)
    if logs or places.changed:
        warn_of_stray_logs(writer, model)
    return places.changed


def _refuse_homeless_graphs(
    writer: Writer, model: Model, methods: Methods, inputs: Sequence[Input], replace: bool
) -> None:
    """Done once all is stored, so that it comes out the same in any order of files."""
    loading = {item.span.sha256 for item in inputs}
    while (artifact_id := methods.homeless_artifact()) is not None:
        names = listed([name for name in methods.computing() if name != ASSUMED_NAME])
        cause = f"does not name its method, and model {model.name!r} has several: {names}"
        query = sa.select(s.artifact.c.sha256).where(s.artifact.c.id == artifact_id)
        if not replace or writer.connection.scalar(query) in loading:
            file = describe_artifact(writer.connection, artifact_id)
            raise UsageError(f"{file} {cause}. Load it by itself with --method")
        drop_artifact(writer, artifact_id, f"it {cause}")


def _parts_of(
    item: Input, writer: Writer, model: Model, methods: Methods, request: Request
) -> list[Part]:
    content = item.content
    if isinstance(content, DataFile):
        return [_data_part(content, writer)]
    if isinstance(content, Program):
        _warn_of_unknown_kinds(item, content)
        return [_program_part(content, writer, model, methods)]
    if isinstance(content, Bundle):
        _warn_of_unknown_kinds(item, content.program)
        tests = fingerprints.tests_content(content)
        return [
            _program_part(content.program, writer, model, methods),
            Part("tests", tests, tests, partial(write_tests, writer, methods, content)),
        ]
    assert isinstance(content, Record)
    if item.kind == "tosa":
        if item.span.sha256 in stored_tosa_files(writer.connection, model.id):
            return []  # Under another name, it would otherwise become a second stage.
        [part] = _record_parts(content, writer, methods, request)
        return [replace(part, content=item.span.sha256)]
    if any(export.stage.startswith(TOSA_STAGE) for export in content.exports):
        raise UsageError(f"{item.name}: only a TOSA graph's stage may begin with {TOSA_STAGE!r}")
    if not content.exports and item.kind == "pt2":
        warn(f"{item.name}: this package holds no graph; AOTInductor saves only compiled code")
    elif not content.exports:
        warn(f"{item.name}: this record holds no graph")
    return _record_parts(content, writer, methods, request)


def _data_part(file: DataFile, writer: Writer) -> Part:
    names = frozenset(entry.name for entry in file.entries)
    return Part(
        "data",
        fingerprints.data_outline(file),
        file.data.sha256,
        partial(write_data_file, writer, file),
        name=min(names, default=None),
        defines=names,
    )


def _warn_of_unknown_kinds(item: Input, program: Program) -> None:
    for method in program.methods:
        counts = {
            "instruction": sum(step.kind == "unknown" for step in method.instructions),
            "value": sum(kind == "unknown" for kind in method.scalar_types.values()),
        }
        if found := " and ".join(counted(n, noun) for noun, n in counts.items() if n):
            warn(
                f"{item.name}: {method.name} has {found} of unknown kind, which no count of "
                "kernels or tensors includes; the file is damaged, or newer than etdb"
            )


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
        if name is None and len(mapped) > 1:
            # The rest of the record is worth having without it.
            warn(
                f"left out the {export.stage} graph, which does not say which of "
                f"{listed(sorted(mapped))} it is; load the record again with --method"
            )
            continue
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
        if record.cases:
            # Examples are no part of a build, so two records never conflict over them.
            parts.append(
                Part("cases", "", "", partial(write_record_cases, writer, methods, record.cases))
            )
        parts.append(Part("maps", maps, maps, partial(write_maps, writer, methods, record.maps)))
    return parts
