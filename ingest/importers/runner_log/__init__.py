"""The importer of an LLM runner's log. It is a run, until it joins the dump that it describes."""

import re
from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from etdb.ingest.decoding.console_text import searchable_text
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.base import Input, Matcher, RunImporter, Source
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.link.facts import MethodFacts
from etdb.ingest.records.phases import RUNNER_LOG, Report
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Columns, Writer
from etdb.text.numbers import counted

#: Each sign includes a digit, so the source of a script that parses such logs has none.
_SIGNS = (
    r'PyTorchObserver *\{\s*\\?"+\w+\\?"+: *\d',
    r'"inference_start_ms\\?"+: *\d',
    r"Prompt ?Tokens: ?\d+\s*Generated ?Tokens: ?\d",
)


class RunnerLogImporter(RunImporter[list[Report]]):
    kind, description = RUNNER_LOG, "LLM runners' logs with statistics"
    shares_files = True

    def claims(self, span: Span) -> bool:
        return any(re.search(sign, text) for text in searchable_text(span) for sign in _SIGNS)

    def read(self, source: Source) -> list[Input[list[Report]]]:
        """Identify the log by its statistics, so that how it was saved does not count."""
        from etdb.ingest.importers.runner_log.reader import read_reports

        reports = read_reports(source.span, source.name)
        span = Span.of_bytes(msgspec.json.encode(reports))
        path = source.span.path
        return [Input(source.name, source.stem, source.folder, span, self, reports, path)]

    def describe(self, content: list[Report]) -> str:
        prompt = counted(sum(report.prompt_tokens for report in content), "prompt token")
        generated = sum(report.generated_tokens for report in content)
        return f"{counted(len(content), 'generation')}, {prompt}, {generated:,} generated"

    def write(
        self, writer: Writer, item: Input[list[Report]], run_id: int, artifact_id: int
    ) -> None:
        for position, report in enumerate(item.content):
            columns = msgspec.structs.asdict(report)
            writer.add(s.runner_report, artifact_id=artifact_id, position=position, **columns)

    def units(self, item: Input[list[Report]], options: LoadOptions, stored: Row | None) -> Columns:
        """Leave a stored run's unit alone: it may be that of the log's dump."""
        return {} if stored else {"time_unit": "ms", "time_unit_is_assumed": False}

    def matcher(self, content: list[Report]) -> Matcher:
        from etdb.ingest.link.runs.phases.pairing import describes_a_dump

        def fits(connection: sa.Connection, model_id: int, methods: Sequence[MethodFacts]) -> bool:
            return describes_a_dump(connection, model_id, content)

        return fits
