"""Importers of ETDumps, the runtime's profiles, and of their debug buffers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from etdb.errors import InputError, UsageError
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.base import Importer, Input, Matcher, Progress, RunImporter
from etdb.ingest.importers.etdump.debug_buffers import is_buffer, join_buffer, lacks_logged_values
from etdb.ingest.importers.etdump.patterns import amounts, find_patterns
from etdb.ingest.importers.etdump.rows import add_logged, write_allocations, write_timings
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.link.facts import MethodFacts
from etdb.ingest.link.runs.recognition import recognise
from etdb.ingest.records.dump import Dump
from etdb.ingest.records.phases import RUNNER_LOG
from etdb.ingest.rows.tensors import has_logged
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.samples import Samples
from etdb.store.writer import Columns, Writer
from etdb.text.arguments import option
from etdb.text.numbers import counted


class DumpImporter(RunImporter[Dump]):
    """Also the base of any importer that reads timed events into a `Dump`."""

    kind, description, suffixes = "etdump", "ETDumps", (".etdp",)
    magic, identifier = rb"(.{4}|.{8})ED00", (b"ED", "an ETDump")
    companions = (RUNNER_LOG,)

    def parse(self, span: Span) -> Dump:
        from etdb.ingest.importers.etdump.reader import read_dump

        return read_dump(span)

    def describe(self, content: Dump) -> str:
        executions = sum(len(p.blocks) for p in find_patterns(content) if p.kind == "execute")
        timed = f"{counted(executions, 'iteration')}, {counted(len(content.start), 'sample')}"
        logged = f", {counted(len(content.logged), 'logged value')}" if content.logged else ""
        return timed + logged

    def write(
        self, writer: Writer, item: Input[Dump], run_id: int, artifact_id: int
    ) -> dict[int, Samples]:
        iteration_ids, samples = write_timings(writer, run_id, item.content, item.name)
        write_allocations(writer, run_id, item.content, iteration_ids)
        add_logged(writer, run_id, artifact_id, item.content)
        if lacks_logged_values(item.content):
            writer.update(s.run, run_id, lacks_logged_values=True)
        return samples

    def update(self, writer: Writer, item: Input[Dump], run_id: int, artifact_id: int) -> bool:
        is_added = add_logged(writer, run_id, artifact_id, item.content)
        if is_added:
            writer.update(s.run, run_id, lacks_logged_values=None)
        elif lacks_logged_values(item.content) and not has_logged(writer.connection, artifact_id):
            writer.update(s.run, run_id, lacks_logged_values=True)  # Format 0001 did not note it.
        return is_added

    def fill_gap(self, writer: Writer, item: Input[Dump], run_id: int, artifact_id: int) -> None:
        if not item.content.logged and has_logged(writer.connection, artifact_id):
            raise InputError(
                item.name,
                "it has to be read anew, which would lose its stored values; "
                f"load it with {option('debug_buffer')}",
            )
        writer.delete(s.tensor, s.tensor.c.artifact_id == artifact_id)
        for table in (s.allocation, s.event, s.iteration, s.pattern):
            writer.delete(table, table.c.run_id == run_id)
        self.write(writer, item, run_id, artifact_id)

    def units(self, item: Input[Dump], options: LoadOptions, stored: Row | None) -> Columns:
        units: Columns = {}
        if options.clock_hz is not None:
            units["clock_hz"] = options.clock_hz
            # A rate implies cycles: the backend's if it reports amounts, or else the ticks.
            # The link step takes that back if the program has a backend with a clock of its own.
            if not amounts(item.content):
                units |= {"time_unit": "cycles", "time_unit_is_assumed": False}
        if options.time_unit is not None:
            units |= {"time_unit": options.time_unit, "time_unit_is_assumed": False}
            units["stated_time_unit"] = options.time_unit
        return units

    def matcher(self, content: Dump) -> Matcher:
        observed = [p.observed() for p in find_patterns(content) if p.kind == "execute"]

        def fits(connection: sa.Connection, model_id: int, methods: Sequence[MethodFacts]) -> bool:
            verdicts = recognise(observed, methods)
            return any(v.candidates for v in verdicts) and not any(v.mismatch for v in verdicts)

        return fits


class DebugBufferImporter(Importer[None]):
    """A debug buffer is not an input of its own. It is read along with its dump."""

    kind = "debug buffer"

    def read_path(self, name: str, path: Path, progress: Progress) -> list[Input[None]] | None:
        return [] if is_buffer(path) else None

    def combine(self, inputs: list[Input[Any]]) -> list[Input[Any]]:
        if not inputs:
            raise UsageError("a debug buffer holds only bytes; load its dump, which describes them")
        return inputs

    def apply_options(self, inputs: list[Input[Any]], options: LoadOptions) -> list[Input[Any]]:
        dumps = [item for item in inputs if isinstance(item.content, Dump)]
        if options.debug_buffer is not None and len(dumps) != 1:
            raise UsageError(
                f"{option('debug_buffer')} goes with one dump, but this load holds {len(dumps)}"
            )
        joined = {dump: join_buffer(dump, options.debug_buffer) for dump in dumps}
        return [joined.get(item, item) for item in inputs]
