"""The importer of serial console logs, which hold a run for each dump that was printed."""

from etdb.ingest.decoding.console_text import holds_dump
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.base import Input, Source
from etdb.ingest.importers.etdump import DumpImporter
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.records.dump import Dump
from etdb.store.rows import Row
from etdb.store.writer import Columns


class ConsoleLogImporter(DumpImporter):
    kind, description = "console_log", "console logs with a dump"
    rank = 90  # Wins over the same dump as a file, since only a log hints at the unit.
    shares_files = True

    def claims(self, span: Span) -> bool:
        return holds_dump(span)

    def read(self, source: Source) -> list[Input[Dump]]:
        """Identify each dump by its decoded bytes, so that how the log was saved does not count."""
        from etdb.ingest.importers.console_log.reader import read_log

        dumps = read_log(source.span)
        inputs = []
        for number, (line, span, dump) in enumerate(dumps, 1):
            name = source.name if len(dumps) == 1 else f"{source.name}:{line}"
            stem = source.stem if number == 1 else f"{source.stem or 'run'}-{number}"
            inputs.append(Input(name, stem, source.folder, span, self, dump, source.span.path))
        return inputs

    def units(self, item: Input[Dump], options: LoadOptions, stored: Row | None) -> Columns:
        """Assume cycles, which is what the runner that prints its dump counts."""
        assumed: Columns = {"time_unit": "cycles", "time_unit_is_assumed": True}
        is_known = stored is not None and not stored.time_unit_is_assumed
        return ({} if is_known else assumed) | super().units(item, options, stored)
