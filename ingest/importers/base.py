"""The importer interface. Subclass `ModelImporter` or `RunImporter`, and override what differs.

A load reads every input before it opens the database. Raise `FormatError` for bad input, and the
load adds the file's name.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from msgspec import Struct

from etdb.ingest.decoding.span import Span, hash_ahead
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.link.facts import MethodFacts
from etdb.ingest.rows.artifacts import Model
from etdb.ingest.rows.methods import Methods
from etdb.ingest.rows.slots import Part, Slot
from etdb.notes import warn
from etdb.store.rows import Row
from etdb.store.samples import Samples
from etdb.store.writer import Columns, Writer

T = TypeVar("T")  # What an importer reads its files into.
Progress = Callable[[str], None]
#: Given a stored model's id and its methods, says whether a run could be of that model.
Matcher = Callable[[sa.Connection, int, Sequence[MethodFacts]], bool]


class Source(Struct, frozen=True, eq=False):
    """A file or bytes, not yet read."""

    name: str  # As the user wrote it, for messages.
    stem: str | None  # What a model or run is named after; None for bytes.
    folder: str | None  # The name of the folder, if the user named that and not the file.
    span: Span  # Its hash identifies the input within a model.


class Input(Source, Generic[T], frozen=True, eq=False):
    """What an importer read. It becomes one row of `artifact`."""

    importer: Importer[T]
    content: T
    path: Path | None = None  # The file that `span` was decoded from, if it is not that file.


class Target(Struct, frozen=True):
    """The model that a load writes into."""

    writer: Writer
    model: Model
    methods: Methods
    options: LoadOptions


class Importer(Generic[T]):
    """Claims and reads one format. Most need only `kind`, `magic`, `parse` and `describe`."""

    #: The format's name in `artifact.kind`. It is stored, so it must never change.
    kind: str
    #: A regular expression that a file's first 64 bytes match.
    magic: bytes | None = None
    #: How the error for an unknown file lists this format, if it does.
    description: str | None = None
    #: A folder's files with these suffixes are an error, and not skipped, if nothing claims them.
    suffixes: tuple[str, ...] = ()
    #: The letters of its flatbuffer identifier and a noun, to explain a version that is too new.
    identifier: tuple[bytes, str] | None = None
    #: The files at the top of a folder that `read_path` has read along with that folder.
    folder_files: tuple[str, ...] = ()
    #: The classes that `read_object` takes, for the error about any other.
    object_types: tuple[str, ...] = ()
    #: The lower rank is stored first, and wins where two inputs offer the same thing.
    rank = 100
    #: True if it is found among other output. Every such importer that claims a file reads it.
    shares_files = False

    def claims(self, span: Span) -> bool:
        """Return whether a file's content is of this format."""
        return bool(self.magic and re.match(self.magic, span.read(0, 64), re.DOTALL))

    def parse(self, span: Span) -> T:
        """Return the content of a claimed file."""
        raise NotImplementedError

    def describe(self, content: T) -> str:
        """Return a few words for the load's report, such as "2 methods, 41 instructions"."""
        raise NotImplementedError

    def read(self, source: Source) -> list[Input[T]]:
        """Return the inputs in a claimed file. Override it if a file can hold several."""
        hash_ahead([source.span])
        content = self.parse(source.span)
        return [Input(source.name, source.stem, source.folder, source.span, self, content)]

    def read_path(self, name: str, path: Path, progress: Progress) -> list[Input[T]] | None:
        """Return the inputs in a file or folder that is known by its name or layout, or None."""
        return None

    def read_subfolders(self, folder: Path) -> list[Input[T]]:
        """Return the inputs below a folder that was named. The load reads only its top level."""
        return []

    def read_object(
        self, item: object, given: Sequence[object], progress: Progress
    ) -> Sequence[Source] | None:
        """Return an object's inputs, and sources for other importers to read; or None.

        `given` is everything in the same load.
        """
        return None

    def combine(self, inputs: list[Input[Any]]) -> list[Input[Any]]:
        """Return all of a load's inputs, with files that only make sense together made one."""
        return inputs

    def apply_options(self, inputs: list[Input[Any]], options: LoadOptions) -> list[Input[Any]]:
        """Return all of a load's inputs, now without duplicates, as the options change them."""
        return inputs


class ModelImporter(Importer[T]):
    """A format that describes a model. Override `parts`, `write` or both."""

    #: The slots that `parts` can fill.
    slots: tuple[Slot, ...] = ()
    #: When the file in one of these slots is replaced, files of this format are dropped too.
    depends_on: tuple[Slot, ...] = ()
    #: True if a file's name decides its slots, so that a known file must not fill them again.
    fills_slots_once = False

    def parts(self, target: Target, item: Input[T]) -> list[Part]:
        """Return what the file offers of which a model has only one."""
        return []

    def write(self, target: Target, item: Input[T], artifact_id: int) -> None:
        """Write the rows of a new file that fill no slot, and so conflict with nothing."""

    def fill_gap(self, target: Target, item: Input[T], artifact_id: int) -> None:
        """Write what an upgrade lacked of a file, now that it is loaded again."""

    def link(self, writer: Writer, model: Model) -> None:
        """Tie this format's stored rows to the rest, after a load or merge has filled a slot."""

    def refresh(self, writer: Writer, model: Model) -> None:
        """Derive rows from this format's files and warn about them, if they or a slot changed."""


class RunImporter(Importer[T]):
    """A format that is a run of a model. Override `write`."""

    #: True if its times are a compiler's estimate.
    is_estimated = False
    #: The kinds of file that come with such a run, and do not start a model of their own.
    companions: tuple[str, ...] = ()
    #: True if it is a companion of every other kind of run.
    is_secondary = False

    def write(
        self, writer: Writer, item: Input[T], run_id: int, artifact_id: int
    ) -> dict[int, Samples] | None:
        """Write a new run's rows. Return any samples by event id, to save reading them back."""
        raise NotImplementedError

    def update(self, writer: Writer, item: Input[T], run_id: int, artifact_id: int) -> bool:
        """Add what a stored run lacks when it is loaded again. Return whether to link it again."""
        return False

    def fill_gap(self, writer: Writer, item: Input[T], run_id: int, artifact_id: int) -> None:
        """Write a run's rows anew, where an earlier release misread its steps."""

    def merge(self, writer: Writer, run_id: int, source: sa.Connection, source_id: int) -> bool:
        """Like `update`, but from the same run in another database, where it is `source_id`."""
        return False

    def units(self, item: Input[T], options: LoadOptions, stored: Row | None) -> Columns:
        """Return the run's `time_unit`, `time_unit_is_assumed` and `clock_hz`, where known."""
        if options.time_unit or options.clock_hz:
            warn(f"{item.name} has no timings, so a unit or a clock rate has no effect on it")
        return {}

    def matcher(self, content: T) -> Matcher | None:
        """Return a test of which model the run is of, or None if nothing in it tells."""
        return None
