"""Importers of objects in memory: exported programs, ExecuTorch's managers, and captures.

Only this package imports torch or executorch. This module imports neither: it identifies an object
by the names of its classes.
"""

import hashlib
from collections.abc import Sequence

from msgspec.structs import replace

from etdb.errors import UsageError
from etdb.ingest.decoding.span import Span, named
from etdb.ingest.importers.base import Input, Progress, Source
from etdb.ingest.importers.export import GraphImporter
from etdb.ingest.importers.msprobe import SnapshotImporter
from etdb.ingest.records.graph import Record
from etdb.ingest.records.recording import Capture, Fingerprint, Snapshots
from etdb.ingest.rows import fingerprints

PACKAGES = {
    "ExportedProgram": "torch",
    "GraphModule": "torch",
    "EdgeProgramManager": "executorch",
    "ExecutorchProgramManager": "executorch",
    "ETRecord": "executorch",
    "BundledProgram": "executorch",
}
# ExecuTorch's flatbuffer schemas have classes of some of these names too.
_SCHEMA = ".schema"
#: Classes that torch wraps a module in, which say nothing of the model.
WRAPPER_CLASSES = ("GraphModule", "GraphModuleImpl", "<lambda>")


class _LiveImporter(GraphImporter):
    takes_stage = True

    def with_record(self, item: Input[Record], record: Record) -> Input[Record]:
        return replace(item, span=self.span_for(record), content=record)

    def span_for(self, record: Record) -> Span:
        """Return an empty span with the record's hash, so that a second load changes nothing."""
        graphs = [
            (e.method, e.stage, fingerprints.export_content(e, fingerprints.graph_outline(e.graph)))
            for e in record.exports
        ]
        content = (self.kind, graphs, fingerprints.maps_content(record.maps))
        return Fingerprint(b"", 0, 0, digest=hashlib.sha256(ascii(content).encode()).hexdigest())


class LiveEtrecordImporter(_LiveImporter):
    """Stores an `ETRecord` object. `ObjectImporter` reads it, since a manager can hold one too."""

    kind, rank = "live_etrecord", 40


class ObjectImporter(_LiveImporter):
    kind, rank, object_types = "live", 60, tuple(PACKAGES)

    def read_object(
        self, item: object, given: Sequence[object], progress: Progress
    ) -> Sequence[Source] | None:
        if isinstance(item, Source):  # From a part of etdb that has opened or read it already.
            return [item]
        if kind_of(item) is None:
            if ("torch", "Module") in _classes(item):
                raise UsageError(
                    f"cannot load an object of type {type(item).__name__}: a module has no graph "
                    "until it is exported. Load torch.export.export(module, example_inputs)"
                )
            return None
        from etdb.ingest.importers.live.objects import read_object

        name = f"<{kind_of(item)}>"
        progress(f"Reading {name}")
        with named(name):
            contents = read_object(item, given)
        found = [Source(name, contents.class_name, None, span) for span in contents.files]
        for importer, record in (
            (self, contents.graphs),
            (LiveEtrecordImporter(), contents.etrecord),
        ):
            if record is not None:
                span = importer.span_for(record)
                found.append(Input(name, contents.class_name, None, span, importer, record))
        return found


class CaptureImporter(SnapshotImporter):
    """Stores what `Database.capture` recorded."""

    kind = "capture"

    def read_object(
        self, item: object, given: Sequence[object], progress: Progress
    ) -> Sequence[Source] | None:
        if not isinstance(item, Capture):
            return None
        span = Fingerprint(b"", 0, 0, digest=item.digest)
        content = Snapshots([lambda: item.snapshot])
        return [Input(f"<{item.class_name}>", "capture", item.class_name, span, self, content)]


def _classes(item: object) -> list[tuple[str, str]]:
    return [
        (base.__module__.partition(".")[0], base.__name__)
        for base in type(item).__mro__
        if _SCHEMA not in base.__module__
    ]


def kind_of(item: object) -> str | None:
    """Return the name of the class that etdb reads the object as, or None."""
    return next((name for package, name in _classes(item) if PACKAGES.get(name) == package), None)
