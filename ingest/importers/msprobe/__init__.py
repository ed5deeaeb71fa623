"""The importer of msprobe's dump folders."""

from functools import partial
from pathlib import Path

from etdb.ingest.importers.base import Input, Progress, RunImporter
from etdb.ingest.importers.msprobe.folders import CONSTRUCT, DUMP, STACK, dump_name, find_folders
from etdb.ingest.records.recording import Snapshots
from etdb.store.writer import Writer
from etdb.text.numbers import counted


class SnapshotImporter(RunImporter[Snapshots]):
    """The base of every importer of the values that an eager model's modules saw."""

    def describe(self, content: Snapshots) -> str:
        return f"the values of {counted(len(content.snapshots), 'iteration')}"

    def write(self, writer: Writer, item: Input[Snapshots], run_id: int, artifact_id: int) -> None:
        from etdb.ingest.rows.snapshots import write_recording

        write_recording(writer, run_id, artifact_id, item.content, item.name)


class MsprobeImporter(SnapshotImporter):
    kind, folder_files = "msprobe", (DUMP, CONSTRUCT, STACK)

    def read_path(self, name: str, path: Path, progress: Progress) -> list[Input[Snapshots]] | None:
        parts = find_folders(path)
        if not parts:
            return None
        from etdb.ingest.importers.msprobe.reader import fingerprint, read_snapshot

        progress(f"Reading {path.name}")
        stem = dump_name(path)
        snapshots = Snapshots([partial(read_snapshot, part) for part in parts])
        return [Input(name, stem, stem, fingerprint(path, parts), self, snapshots)]

    def update(self, writer: Writer, item: Input[Snapshots], run_id: int, artifact_id: int) -> bool:
        from etdb.ingest.rows.snapshots import follow_moved_recording

        follow_moved_recording(writer, run_id, item.content, item.span)
        return False
