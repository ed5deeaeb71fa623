"""Finding a dump's debug buffer, and storing the values that the two hold together."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa
from msgspec.structs import replace

from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.etdump.logged_values import read_logged
from etdb.ingest.records.dump import Dump, Logged
from etdb.ingest.rows.tensors import write_tensor
from etdb.store import schema as s
from etdb.store.writer import Writer

BUFFER_SUFFIX = ".debug.bin"
#: The names under which the Arm runner's two lines save their files.
_RUNNER_NAMES = {"etdump.bin": "debug_buffer.bin"}


def buffer_beside(dump: Path) -> Path | None:
    """`X.debug.bin` goes with `X.etdp`, unless it is a link out of the folder: nobody named it."""
    path = dump.with_name(_RUNNER_NAMES.get(dump.name, dump.stem + BUFFER_SUFFIX))
    folders = (dump.parent.resolve(), dump.resolve().parent)
    return path if path.is_file() and path.resolve().parent in folders else None


def has_logged(connection: sa.Connection, artifact_id: int) -> bool:
    own = sa.exists().where(s.tensor.c.artifact_id == artifact_id, s.tensor.c.kind == "logged")
    return bool(connection.scalar(sa.select(own)))


def write_logged(
    writer: Writer,
    artifact_id: int,
    values: Sequence[Logged],
    iterations: dict[int, tuple[int, int]],
) -> None:
    """`iterations` has the id and the position of each block that was kept."""
    for logged in values:
        if logged.block not in iterations:
            continue
        iteration_id, position = iterations[logged.block]
        where = "output" if logged.instruction is None else str(logged.instruction)
        where += f".{logged.pass_number}" if logged.pass_number else ""
        where += f"/{logged.backend_event}" if logged.backend_event else ""
        tensor_id = write_tensor(
            writer,
            logged.value,
            artifact_id=artifact_id,
            iteration_id=iteration_id,
            name=f"{position}/{where}/{logged.position}",
            kind="logged",
            position=logged.position,
        )
        writer.add_keyed(
            s.logged_value,
            tensor_id=tensor_id,
            instruction_position=logged.instruction,
            pass_number=logged.pass_number,
            position=logged.position,
            backend_event=logged.backend_event,
        )


def is_buffer(path: Path) -> bool:
    """Whether this is the debug buffer of a file beside it, and so is read along with that."""
    is_named_so = path.name.endswith(BUFFER_SUFFIX) or path.name in _RUNNER_NAMES.values()
    return is_named_so and any(
        buffer_beside(other) == path for other in path.parent.iterdir() if other != path
    )


def with_buffer(dump: Dump, buffer: Span) -> Dump:
    """The dump with the values that it logs. Raises `FormatError` if the buffer is not its own."""
    if dump.flatbuffer is None:
        return dump
    return replace(dump, logged=read_logged(dump.flatbuffer, buffer))
