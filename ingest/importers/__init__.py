"""The registry of importers. Each format is a package here, with its importer in `__init__.py`.

Every load imports each importer, so an importer imports its reader only when it has a file to read.
"""

from __future__ import annotations

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from etdb.ingest.importers.base import Importer


#: The first to claim a file reads it, so those that search a whole file come last.
#: Several of those may read one file: see `Importer.shares_files`.
IMPORTERS = [
    "etdb.ingest.importers.etdump:DebugBufferImporter",
    "etdb.ingest.importers.export:EtrecordImporter",
    "etdb.ingest.importers.program:ProgramImporter",
    "etdb.ingest.importers.program:BundleImporter",
    "etdb.ingest.importers.export:Pt2Importer",
    "etdb.ingest.importers.program:DataFileImporter",
    "etdb.ingest.importers.etdump:DumpImporter",
    "etdb.ingest.importers.tosa:TosaImporter",
    "etdb.ingest.importers.msprobe:MsprobeImporter",
    "etdb.ingest.importers.live:ObjectImporter",
    "etdb.ingest.importers.live:LiveEtrecordImporter",
    "etdb.ingest.importers.live:CaptureImporter",
    "etdb.ingest.importers.c_array:CArrayImporter",
    "etdb.ingest.importers.console_log:ConsoleLogImporter",
    "etdb.ingest.importers.console_log:BoardLogImporter",
    "etdb.ingest.importers.runner_log:RunnerLogImporter",
    "etdb.ingest.importers.partition_log:PartitionLogImporter",
    "etdb.ingest.importers.failure_log:FailureLogImporter",
    "etdb.ingest.importers.vela:VelaImporter",
]


def importers() -> dict[str, Importer[Any]]:
    """Return every importer by its kind, in the registry's order."""
    return {importer.kind: importer for importer in map(_create, IMPORTERS)}


@cache
def _create(entry: str) -> Importer[Any]:
    importer: Importer[Any] = resolve_name(entry)()
    return importer
