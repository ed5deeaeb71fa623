"""The temporary folder through which exports pass from the script's process to the database.

Several processes may write to one spool, so each file has a name of its own. None is a pickle that
etdb would run: the graphs are in ExecuTorch's ETRecord format, which etdb reads as data.
"""

import copy
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

#: The level at which to listen to each logger.
LOGGERS = "loggers.json"
#: Suffixes. A manifest lists one export's files; the others hold a JSON value on each line.
MANIFEST, LOG, WRITTEN, PROBLEMS = ".export", ".log", ".written", ".problems"


class Spool:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)

    def new_name(self, suffix: str) -> str:
        """Return an unused name. Names sort by age."""
        return f"{time.time_ns():020}-{os.urandom(6).hex()}{suffix}"

    def append(self, name: str, value: object) -> None:
        """Add a line. It begins with a line break too, as a full disk may have cut the last."""
        with (self.folder / name).open("a", encoding="ascii") as file:
            file.write(f"\n{json.dumps(value)}\n")

    @contextmanager
    def guarded(self, what: str) -> Iterator[None]:
        """Keep an error from the script, and leave it for etdb to report afterwards."""
        try:
            yield
        except Exception as error:
            with suppress(Exception):
                self.append(f"{os.getpid()}{PROBLEMS}", f"could not {what}: {summary(error)}")

    def write(self, suffix: str, write: Callable[[BinaryIO], object]) -> str:
        """Write a new file and return its name. If that fails, as on a full disk, remove it."""
        path = self.folder / self.new_name(suffix)
        try:
            with path.open("wb") as file:
                write(file)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        return path.name

    def write_graphs(self, member: str, programs: Mapping[str, Any]) -> str:
        """Write an ETRecord that holds only each method's `ExportedProgram`, under `member`."""

        def write(file: BinaryIO) -> None:
            with _etrecord(file, {"debug_handle_map": {name: {} for name in programs}}) as record:
                for method, program in programs.items():
                    self._add_graph(record, f"{member}/{method}", program)

        return self.write(".etrecord", write)

    def _add_graph(self, record: ZipFile, member: str, program: Any) -> None:
        import torch
        from executorch.exir.serde.serialize import serialize

        # ExecuTorch would hold two more copies of the tensors in memory, so they are streamed.
        bare = copy.copy(program)
        bare._state_dict, bare._constants, bare._example_inputs = {}, {}, None
        record.writestr(member, serialize(bare).exported_program)
        for part in ("state_dict", "constants", "example_inputs"):
            with (
                self.guarded(f"keep the {part} of {member}"),
                record.open(f"{member}_{part}", "w", force_zip64=True) as stream,
            ):
                torch.save(getattr(program, part), stream)

    def write_maps(self, manager: Any) -> str:
        """Write an ETRecord that holds only the maps of an `ExecutorchProgramManager`."""

        def write(file: BinaryIO) -> None:
            names = ("debug_handle_map", "delegate_map", "instruction_id_to_num_outs_map")
            _etrecord(file, {name: getattr(manager, name, {}) for name in names}).close()

        return self.write(".etrecord", write)


def _etrecord(file: BinaryIO, maps: Mapping[str, object]) -> ZipFile:
    documents = {name: json.dumps(content) for name, content in maps.items()}
    record = ZipFile(file, "w")
    for name, text in {"ETRECORD_V0": "", **documents}.items():
        record.writestr(name, text)
    return record


def summary(error: BaseException) -> str:
    """Return an error's type and the start of its first line."""
    first_line = str(error).strip().partition("\n")[0][:300]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")
