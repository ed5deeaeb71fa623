"""Rows for a .ptd: its entries, and as weights those that are tensors."""

from __future__ import annotations

from etdb.ingest.importers.program.byte_ranges import write_data_ranges
from etdb.ingest.records.program import DataFile
from etdb.ingest.rows.tensors import write_blob, write_tensor
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.values.literals import shape_text


def write_data_file(writer: Writer, file: DataFile, artifact_id: int) -> None:
    blob_id = write_blob(writer, file.data, in_pieces=True)
    file_id = writer.add(s.data_file, artifact_id=artifact_id, blob_id=blob_id)
    write_data_ranges(writer, file_id, file)
    for entry in file.entries:
        tensor = entry.tensor
        writer.add(
            s.named_data,
            data_file_id=file_id,
            name=entry.name,
            offset_bytes=entry.span.offset - file.data.offset,
            size_bytes=entry.span.size,
            dtype=tensor.dtype if tensor else None,
            shape=shape_text(tensor.shape) if tensor else None,
        )
        if tensor:
            write_tensor(writer, tensor, artifact_id=artifact_id, name=entry.name, kind="weight")
