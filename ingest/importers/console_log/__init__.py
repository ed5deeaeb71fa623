"""The importers of boards' console logs. A log holds a run for each dump or report of counters."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import field
from msgspec.structs import asdict, replace

from etdb.ingest.decoding.console_text import holds_dump, log_lines, searchable_text
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers import importers
from etdb.ingest.importers.base import Input, Matcher, RunImporter, Source
from etdb.ingest.importers.etdump import DumpImporter
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.link.facts import MethodFacts
from etdb.ingest.records.counters import FROM_CONSOLE, BoardReport, Counter
from etdb.ingest.records.dump import Dump
from etdb.ingest.rows.counters import set_counters
from etdb.notes import note
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.samples import Samples
from etdb.store.writer import Columns, Writer
from etdb.text.arguments import option
from etdb.text.numbers import counted

#: Each sign includes a digit, so the source of a runner, or of a script that parses it, has none.
_COUNTER_SIGNS = (
    r"ethosu_pmu_cycle_cntr\s*:\s*\d",
    r"executorch:arm_perf_monitor\.cpp:\d",  # Early in its line, so never split by a time stamp.
    r"Inference\s*runtime:\s*-?\d+\s*CPU\s*cycles",
    r"method_allocator_used:\s*\d+\s*/",
    r"Total\s*CPU\s*cycles:\s*\d+\s*\(\d+\.\d\d\s*per\s*inference",
)
_MAX_RUNS_WITHOUT_DUMPS = 1000


class CountedDump(Dump):
    """A dump with the counters that its run printed."""

    counters: list[Counter] = field(default_factory=list)


class ConsoleLogImporter(DumpImporter):
    kind, description = "console_log", "console logs with a dump or counters"
    rank = 90  # Wins over the same dump as a file, since only a log hints at the unit.
    shares_files = True

    def claims(self, span: Span) -> bool:
        return holds_dump(span) or _holds_counters(span)

    def read(self, source: Source) -> list[Input[Any]]:
        """Identify each run by its dump or counters, however the log was saved."""
        runs = _read_runs(source)
        inputs: list[Input[Any]] = []
        for number, (line, span, content) in enumerate(runs, 1):
            name = source.name if len(runs) == 1 else f"{source.name}:{line}"
            stem = source.stem if number == 1 else f"{source.stem or 'run'}-{number}"
            importer = self if isinstance(content, Dump) else importers()[BoardLogImporter.kind]
            inputs.append(
                Input(name, stem, source.folder, span, importer, content, source.span.path)
            )
        return inputs

    def describe(self, content: Dump) -> str:
        counters = _counters_of(content)
        more = f", {counted(len(counters), 'counter')}" if counters else ""
        return super().describe(content) + more

    def write(
        self, writer: Writer, item: Input[Dump], run_id: int, artifact_id: int
    ) -> dict[int, Samples]:
        set_counters(writer, run_id, FROM_CONSOLE, _counters_of(item.content))
        return super().write(writer, item, run_id, artifact_id)

    def update(self, writer: Writer, item: Input[Dump], run_id: int, artifact_id: int) -> bool:
        if counters := _counters_of(item.content):
            set_counters(writer, run_id, FROM_CONSOLE, counters)
        return super().update(writer, item, run_id, artifact_id)

    def units(self, item: Input[Dump], options: LoadOptions, stored: Row | None) -> Columns:
        """Assume cycles, which is what the runner that prints its dump counts."""
        assumed: Columns = {"time_unit": "cycles", "time_unit_is_assumed": True}
        is_known = stored is not None and not stored.time_unit_is_assumed
        return ({} if is_known else assumed) | super().units(item, options, stored)


class BoardLogImporter(RunImporter[BoardReport]):
    """A run that printed counters and no dump. `ConsoleLogImporter` finds it in its log."""

    kind, is_secondary = "board_log", True

    def describe(self, content: BoardReport) -> str:
        return f"{counted(len(content.counters), 'counter')}, and no dump"

    def combine(self, inputs: list[Input[Any]]) -> list[Input[Any]]:
        """Join a run that wrote its dump to a file with that dump, if the load has one of each."""
        logs = [item for item in inputs if item.importer is self and item.content.wrote_dump_file]
        dumps = [item for item in inputs if item.importer.kind == DumpImporter.kind]
        if len(logs) != 1 or len(dumps) != 1:
            return inputs
        [log], [dump] = logs, dumps
        note(f"{log.name} says that it wrote a dump, so its counters are stored with {dump.name}")
        content = CountedDump(**asdict(dump.content), counters=log.content.counters)
        joined = replace(dump, importer=importers()[ConsoleLogImporter.kind], content=content)
        return [joined if item is dump else item for item in inputs if item is not log]

    def apply_options(self, inputs: list[Input[Any]], options: LoadOptions) -> list[Input[Any]]:
        """Leave counters out, if the load has another run to take the one name that it is given."""
        others = [item for item in inputs if item.importer is not self]
        if options.run is None or not any(isinstance(x.importer, RunImporter) for x in others):
            return inputs
        for item in (item for item in inputs if item.importer is self):
            note(f"skipped the counters in {item.name}: {option('run')} names only one run")
        return others

    def write(
        self, writer: Writer, item: Input[BoardReport], run_id: int, artifact_id: int
    ) -> None:
        set_counters(writer, run_id, FROM_CONSOLE, item.content.counters)

    def units(self, item: Input[BoardReport], options: LoadOptions, stored: Row | None) -> Columns:
        units: Columns = {"time_unit": "cycles", "time_unit_is_assumed": False}
        return units if options.clock_hz is None else units | {"clock_hz": options.clock_hz}

    def matcher(self, content: BoardReport) -> Matcher:
        def fits(connection: sa.Connection, model_id: int, methods: Sequence[MethodFacts]) -> bool:
            query = sa.select(s.blob.c.size_bytes).join(s.program).filter_by(model_id=model_id)
            size = connection.scalar(query)
            return size is not None and content.program_bytes in (None, size)

        return fits


def _holds_counters(span: Span) -> bool:
    return any(re.search(sign, text) for text in searchable_text(span) for sign in _COUNTER_SIGNS)


def _counters_of(dump: Dump) -> list[Counter]:
    return dump.counters if isinstance(dump, CountedDump) else []


def _read_runs(source: Source) -> list[tuple[int, Span, Dump | BoardReport]]:
    """Return each run's line, the bytes that identify it, and its content. Dumps come first."""
    from etdb.ingest.decoding.device_log import as_messages
    from etdb.ingest.importers.console_log.dumps import read_dumps
    from etdb.ingest.importers.console_log.reports import read_reports

    lines = log_lines(source.span)
    dumps = read_dumps(lines) if holds_dump(source.span) else []
    reports = []
    if not dumps or _holds_counters(source.span):
        reports = read_reports(as_messages(lines), [dump.line for dump in dumps], source.name)
    if not dumps and not reports:
        raise FormatError("a console log whose counters are too damaged to read")
    alone = [report for report in reports if report.dump_line is None]
    if len(alone) > _MAX_RUNS_WITHOUT_DUMPS:
        raise FormatError(f"it holds more than {_MAX_RUNS_WITHOUT_DUMPS:,} runs; split it")
    printed = {report.dump_line: report.counters for report in reports}
    runs: list[tuple[int, Span, Dump | BoardReport]] = [
        (line, span, CountedDump(**asdict(dump), counters=printed.get(line, [])))
        for line, span, dump in dumps
    ]
    for report in alone:
        figures = [(each.name, each.value, each.iteration_count) for each in report.counters]
        runs.append((report.line, Span.of_bytes(msgspec.json.encode(figures)), report))
    return runs
