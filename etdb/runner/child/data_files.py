"""Join several .ptd files into one, since the runtime's Python API takes only one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from executorch.exir._serialize._cord import Cord
from executorch.exir._serialize.data_serializer import DataPayload
from executorch.extension.flat_tensor.serialize.serialize import FlatTensorSerializer


def join_data_files(files: Sequence[Path], joined: Path) -> None:
    """Write the entries of all the files. Those with the same key must be the same."""
    serializer, buffers, entries = FlatTensorSerializer(), list[bytes](), {}
    for file in files:
        payload = serializer.deserialize(Cord(file.read_bytes()))
        for key, entry in payload.named_data.items():
            entries[key] = replace(entry, buffer_index=len(buffers) + entry.buffer_index)
        buffers += payload.buffers
    with joined.open("wb") as output:
        serializer.serialize(DataPayload(buffers, entries)).write_to_file(output)
