"""Read the exports in a spool as the inputs of loads."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from etdb.errors import InputError
from etdb.ingest.decoding.span import Span, named
from etdb.ingest.importers.base import Input, Progress, Source
from etdb.ingest.importers.export.etrecord import read_record
from etdb.ingest.importers.live import WRAPPER_CLASSES, LiveEtrecordImporter
from etdb.ingest.importers.partition_log.collecting import reasons_from
from etdb.ingest.inputs import read_inputs
from etdb.ingest.records.graph import Record
from etdb.ingest.rows.tensors import STORED_MEMORY_BYTES
from etdb.notes import collect_notes, log_note, warn
from etdb.recorder.hook.spool import MANIFEST, WRITTEN, Spool
from etdb.recorder.lines import read_lines

_ATEN_STAGES = ("aten", "quantized")
_FileName = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.-]{0,60}\Z")]


class Manifest(msgspec.Struct):
    """One export's files in the spool. Without a `program`, the script's call of `step` failed."""

    step: str
    graphs: list[_FileName]
    logs: list[_FileName]
    error: str = "it did not return"
    program: _FileName | None = None
    data: dict[str, _FileName] = {}  # By the name that ExecuTorch gives the .ptd.
    maps: _FileName | None = None


class SpooledExport:
    def __init__(self, spool: Spool, manifest: Manifest, written: list[Path]) -> None:
        """The files in `written` that turn out to be this export's are removed from that list."""
        self._spool, self.manifest = spool, manifest
        files = filter(None, (manifest.program, *manifest.data.values()))
        self._saved = {file: _take_copy(self._span(file), written) for file in files}
        #: Where the script saved the program, if it is still there.
        self.saved_as = self._saved.get(manifest.program or "")

    def _span(self, file: str) -> Span:
        """Open a file of the spool. It has no path, so the database keeps all of its bytes."""
        return dataclasses.replace(Span.of_file(self._spool.folder / file), path=None)

    def read_program(self, progress: Progress) -> list[Input[Any]]:
        """Return the program and then its data files."""
        names = {self.manifest.program: "<program>"} if self.manifest.program else {}
        names |= {file: f"<{name}>" for name, file in self.manifest.data.items()}
        inputs = []
        for file, name in names.items():
            span, saved = self._span(file), self._saved[file]
            if saved and span.size > STORED_MEMORY_BYTES:
                span = Span.of_file(saved)
            source = Source(str(saved or name), None, None, span)
            inputs += [replace(item, path=saved) for item in read_inputs([source], progress)]
        return inputs

    def read_graphs(self, progress: Progress) -> list[Input[Any]]:
        """Return the graphs as one ETRecord, and then the partitioners' log; or nothing."""
        record, name = Record([]), "<graphs>"
        with named(name):
            for file in self.manifest.graphs:
                part = self._read_part(file)
                record.exports += part.exports
                record.cases |= part.cases
            if self.manifest.maps:
                record.maps = self._read_part(self.manifest.maps).maps
        if not record.exports:
            return []
        importer = LiveEtrecordImporter()
        stem = _traced_class(record)
        inputs: list[Source] = [
            Input(name, stem, None, importer.span_for(record), importer, record)
        ]
        if self.manifest.logs:
            log = reasons_from(
                message
                for file in self.manifest.logs
                for message in read_lines(self._spool, file, tuple[str, str], "reasons")
            )
            inputs.append(Source("<partitioner log>", None, None, Span.of_bytes(bytes(log))))
        return read_inputs(inputs, progress)

    def _read_part(self, file: str) -> Record:
        with collect_notes() as notes:
            part = read_record(self._span(file))
        # A weight of torchao's is left out of the ATen graph, but the edge graph has its parts.
        if not all(export.stage in _ATEN_STAGES for export in part.exports):
            for message, level in notes.items():
                log_note(level, message)
        return part


def read_exports(spool: Spool) -> Iterator[SpooledExport]:
    """Yield the exports in the order in which they were made."""
    paths = read_lines(spool, f"*{WRITTEN}", str, "names of written files")
    written = list(map(Path, dict.fromkeys(paths)))
    for path in sorted(spool.folder.glob(f"*{MANIFEST}")):
        for manifest in read_lines(spool, path.name, Manifest, "steps of an export")[-1:]:
            try:
                with named("<program>"):
                    export = SpooledExport(spool, manifest, written)
            except InputError as error:
                warn(f"an export was left out: {error}")
            else:
                yield export


def _take_copy(span: Span, written: list[Path]) -> Path | None:
    """Remove and return the first of the files that has these bytes."""
    for path in written:
        with suppress(OSError, ValueError):
            is_alike = path.is_file() and path.stat().st_size == span.size
            if is_alike and Span.of_file(path).sha256 == span.sha256:
                written.remove(path)
                return path
    return None


def _traced_class(record: Record) -> str | None:
    nodes = (node for export in record.exports for node in export.graph.all_nodes())
    roots = (module.class_name for node in nodes for module in node.modules if not module.path)
    names = (name.rpartition(".")[2] for name in roots)
    return next((name for name in names if name not in WRAPPER_CLASSES), None)
