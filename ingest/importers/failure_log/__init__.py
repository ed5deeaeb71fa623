"""The importer of the runtime's messages. All the failures in a log are one failed run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from etdb.ingest.decoding.console_text import log_lines, searchable_text
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.base import Input, Matcher, RunImporter, Source
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.link.facts import MethodFacts
from etdb.notes import warn
from etdb.store.rows import Row
from etdb.store.writer import Columns, Writer
from etdb.text.numbers import counted

if TYPE_CHECKING:
    from etdb.ingest.records.failures import Failure

FAILURE_LOG = "failure_log"
MAX_FAILURES = 1000  # Stored from one log.
#: A log that holds a failure has one of these. Most other text has none, and so is not parsed.
_SIGNS = (
    *("failed at instruction", "for backend ", "Missing operator", "corresponding operator"),
    *("is not registered", "is not available", "not selected for", "assert failed"),
    *("number of inputs", "method input size", "-th input", "has not been set", " is none"),
    *("unexpected scalar type", "was expected to", "at input ", "Error setting", "channels-last"),
    *("Memory allocation failed", "zero-capacity", ">= allocator size", "external tensor"),
    *("Program identifier", "schema version", "Program data", "Program loading", "FlatTensor"),
    *("File size is too", "corrupt", "PTE file", "KernelTypes", "ScalarType", "Root table"),
    *("status 0x", "error 0x", "error: 0x", "Error 0x", "executorch.error", "prepare inputs"),
    *("method_meta for", "DataLoader::from"),
)


class FailureLogImporter(RunImporter["list[Failure]"]):
    kind, description = FAILURE_LOG, "the runtime's messages of a failure"
    shares_files = is_secondary = True

    def __init__(self) -> None:
        self._read: WeakKeyDictionary[Span, list[Failure]] = WeakKeyDictionary()

    def claims(self, span: Span) -> bool:
        """Only reading tells a failure from the harmless errors that most logs have."""
        if span not in self._read:
            has_sign = any(sign in text for text in searchable_text(span) for sign in _SIGNS)
            self._read[span] = _failures_in(span) if has_sign else []
        return bool(self._read[span])

    def parse(self, span: Span) -> "list[Failure]":
        return self._read[span] if self.claims(span) else []

    def read(self, source: Source) -> "list[Input[list[Failure]]]":
        """Identify the run by its failures' first lines, so that how it was saved does not count.

        Their time stamps do count: the same failure on another day is another run.
        """
        failures = self.parse(source.span)
        if len(failures) > MAX_FAILURES:
            warn(f"{source.name} has {len(failures):,} failures; only {MAX_FAILURES:,} are stored")
            failures = failures[:MAX_FAILURES]
        lines = log_lines(source.span)
        told = [(lines[(f.log_line or 1) - 1].strip(), f.messages, f.occurrences) for f in failures]
        span = Span.of_bytes(repr(told).encode())
        path = source.span.path
        return [Input(source.name, source.stem, source.folder, span, self, failures, path)]

    def describe(self, content: "list[Failure]") -> str:
        kinds = dict.fromkeys(failure.kind.value.replace("_", " ") for failure in content)
        return f"{counted(len(content), 'failure')}: {', '.join(kinds)}"

    def write(
        self, writer: Writer, item: "Input[list[Failure]]", run_id: int, artifact_id: int
    ) -> None:
        from etdb.ingest.rows.failures import write_failures

        write_failures(writer, run_id, item.content)

    def units(self, item: Input[Any], options: LoadOptions, stored: Row | None) -> Columns:
        return {}

    def matcher(self, content: "list[Failure]") -> Matcher:
        from etdb.ingest.link.runs.failures import locate

        def fits(connection: sa.Connection, model_id: int, methods: Sequence[MethodFacts]) -> bool:
            return all(locate(connection, each, methods).fits_program for each in content)

        return fits


def _failures_in(span: Span) -> "list[Failure]":
    from etdb.ingest.importers.failure_log.reader import read_failures

    try:
        return read_failures(span)
    except FormatError:  # It is not text in any one encoding, so it is no log.
        return []
