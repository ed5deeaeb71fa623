"""Read what a runner's command left: its dump, and the failures and figures in its log."""

import re
import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from etdb.errors import RunError
from etdb.ingest.decoding.console_text import exceeded_limit
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.base import Importer, Input, Source
from etdb.ingest.importers.console_log import ConsoleLogImporter, CountedDump
from etdb.ingest.importers.etdump import DumpImporter
from etdb.ingest.importers.etdump.debug_buffers import with_buffer
from etdb.ingest.importers.failure_log import FailureLogImporter
from etdb.ingest.importers.failure_log.reader import MAX_MESSAGES
from etdb.ingest.importers.runner_log import RunnerLogImporter
from etdb.ingest.records.dump import Dump
from etdb.ingest.records.failures import Failure
from etdb.ingest.rows.artifacts import storable
from etdb.notes import note, warn
from etdb.runner.failure import last_line, signal_name
from etdb.runner.files import read_result
from etdb.runner.rows import EXECUTION_BLOCK
from etdb.values.failures import FailureKind

RUN_NAME = "device"
DUMP, BUFFER = "run.etdp", "run.debug.bin"

_TAIL_BYTES = 16 << 10
_END_OF_LONG_LOG_MIB = 4
_THREADS = re.compile(rb"Resetting threadpool to ([1-9]\d{0,3}) threads")
#: A shell script exits with 128 plus the number of the signal that ended its last command.
_SHELL_SIGNALS = {128 + number: -number for number in range(1, signal.SIGTERM + 1)}


@dataclass
class RecordedRun:
    """The run that a command recorded."""

    profile: Input[Any] | None = None  # A dump, or else a board's counters.
    statistics: list[Input[Any]] = field(default_factory=list)  # An LLM runner's.

    @property
    def has_dump(self) -> bool:
        return self.profile is not None and isinstance(self.profile.content, Dump)

    @property
    def executions(self) -> int:
        """How many calls the dump holds."""
        blocks = self.profile.content.blocks if self.profile and self.has_dump else []
        return sum(block.name == EXECUTION_BLOCK for block in blocks)


class Reply:
    def __init__(self, folder: Path, log: Path, status: int | None, timeout: float) -> None:
        """`status` is as `run_command` returns it."""
        self._folder, self.status, self._timeout = folder, status, timeout
        self._log = read_result(log)
        if limit := exceeded_limit(self._log):  # Refusing it would lose the run, or its failure.
            warn(
                f"the runner printed over {limit}, so only the last {_END_OF_LONG_LOG_MIB} MiB are "
                "read; make it print less"
            )
            size = _END_OF_LONG_LOG_MIB << 20
            self._log = self._log.part(self._log.size - size, size)

    def tail(self) -> str:
        """Return the last lines that the command printed."""
        end = bytes(self._log.view[-_TAIL_BYTES:]).decode("utf-8", "replace")
        return "\n".join(storable(end).strip().splitlines()[-MAX_MESSAGES:])

    def threads(self) -> int | None:
        """Return the size of the runtime's thread pool, if the log gives it."""
        sizes = _THREADS.findall(self._log.view)
        return int(sizes[-1]) if sizes else None

    def failures(self) -> list[Failure]:
        """Return the failures that the runtime's messages tell, or else a bad ending, if any.

        The messages count at any status: a board may abort and then hang, or exit with 0.
        """
        told = FailureLogImporter().parse(self._log)
        if told or self.status == 0:
            return told
        kind, ending = self._ending()
        tail = self.tail()
        return [Failure(kind, ending + last_line(tail, "; its last line is"), messages=tail)]

    def _ending(self) -> tuple[FailureKind, str]:
        if self.status is None:
            return FailureKind.TIMEOUT, f"the runner did not finish within {self._timeout:g} s"
        name = signal_name(_SHELL_SIGNALS.get(self.status, self.status))
        exited = f"the runner exited with status {self.status}"
        if name is None:
            return FailureKind.ERROR, exited
        ending = f"{exited}, as after {name}" if self.status > 0 else f"the runner got {name}"
        if name == "SIGKILL":
            return FailureKind.OUT_OF_MEMORY, f"{ending}, which a system sends when memory runs out"
        return FailureKind.CRASH, ending

    def recording(self) -> RecordedRun:
        """Return the dump from its file, or else from the log, with the log's figures."""
        printed = _read(ConsoleLogImporter(), "log", self._log)
        dumps = [item for item in printed if isinstance(item.content, Dump)]
        runs = dumps or printed
        profile = runs[-1] if runs else None
        if len(runs) > 1:
            warn(f"the runner's log holds {len(runs):,} runs, and only the last is stored")
        if (file := read_result(self._folder / DUMP)).size:
            [dump] = _read(DumpImporter(), "dump", file, is_required=True)
            if profile:  # The log is a board's, which also says that the dump counts cycles.
                content = CountedDump(**asdict(dump.content), counters=profile.content.counters)
                dump = replace(dump, importer=ConsoleLogImporter(), content=content)
            profile = dump
        if profile and isinstance(profile.content, Dump):
            profile = replace(profile, content=self._with_values(profile.content))
        return RecordedRun(profile, _read(RunnerLogImporter(), "log", self._log))

    def _with_values(self, dump: Dump) -> Dump:
        file = read_result(self._folder / BUFFER)
        if (buffer := file if file.size else dump.debug_buffer) is None:
            if dump.flatbuffer is not None:
                note("the runner logs values; to store them, have it write {debug_buffer}")
            return dump
        try:
            return with_buffer(dump, buffer)
        except FormatError as error:
            raise RunError(f"the runner's debug buffer cannot be read: {error}") from None


def _read(
    importer: Importer[Any], what: str, span: Span, is_required: bool = False
) -> list[Input[Any]]:
    name = f"the runner's {what}"
    try:
        if importer.claims(span):
            return importer.read(Source(name, RUN_NAME, None, span))
    except FormatError as error:
        raise RunError(f"{name} cannot be read: {error}") from None
    if is_required:
        raise RunError(f"{name} cannot be read: what it wrote to {{etdump}} is not an ETDump")
    return []
