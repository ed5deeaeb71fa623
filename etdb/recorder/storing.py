"""Name the exports in a spool, and load each as a model. Nothing stored is replaced."""

import logging
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from etdb.errors import ConflictError, InputError, MismatchError, UsageError
from etdb.gc_pause import collector_paused
from etdb.ingest.importers.base import Input, Progress
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.load import load
from etdb.ingest.naming import as_name
from etdb.notes import collect_notes, warn
from etdb.questions.registry import answerable
from etdb.recorder.exports import SpooledExport, read_exports
from etdb.recorder.hook.spool import PROBLEMS, Spool
from etdb.results import LoadResult
from etdb.store import Store
from etdb.store import schema as s


def store_exports(
    store: Store, spool: Spool, options: LoadOptions, progress: Progress | None = None
) -> Iterator[LoadResult]:
    """Load each export in a transaction of its own, programs before failed exports."""
    for problem in dict.fromkeys(spool.lines(f"*{PROBLEMS}")):
        warn(problem)
    exports = sorted(read_exports(spool), key=lambda export: not export.manifest.program)
    names = _Names(options.model, exports)
    for export in exports:
        with collect_notes() as notes, collector_paused(progress) as report:
            result = _store_export(store, export, names, options, report)
        for message, level in notes.items():
            if level >= logging.WARNING:
                warn(f"{result.model}: {message}" if result else message)
        if result:
            yield result


class _Names:
    """Chooses a different name for each of a script's exports."""

    def __init__(self, model: str | None, exports: Sequence[SpooledExport]) -> None:
        self._model = model
        self._has_several = sum(bool(export.manifest.program) for export in exports) > 1
        self._files = [export.saved_as for export in exports if export.saved_as]
        self.used: set[str] = set()

    def wanted(self, export: SpooledExport, class_name: str | None) -> str:
        if not export.manifest.program:
            return f"{self._model or as_name(class_name or 'model')}-failed"
        own = as_name(self._of_file(export.saved_as) if export.saved_as else class_name or "model")
        if self._model and self._has_several:
            return f"{self._model}-{own}"
        return self._model or own

    def _of_file(self, file: Path) -> str:
        is_shared = sum(other.stem == file.stem for other in self._files) > 1
        return f"{file.parent.name}-{file.stem}" if is_shared else file.stem

    def choices(self, wanted: str) -> Iterator[str]:
        numbered = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
        return (name for name in numbered if name not in self.used)


def _store_export(
    store: Store, export: SpooledExport, names: _Names, options: LoadOptions, progress: Progress
) -> LoadResult | None:
    """Store the export, or only its program if its graphs are refused."""
    manifest, class_name = export.manifest, None
    if not manifest.program:
        warn(f"{manifest.step} failed ({manifest.error}), so there is no program")
    program: list[Input[Any]] = []
    try:
        program = export.read_program(progress)
        if graphs := export.read_graphs(progress):
            class_name = graphs[0].stem
            wanted = names.wanted(export, class_name)
            return _load(store, [*program, *graphs], wanted, names, options, progress)
    except (InputError, UsageError) as error:
        warn(f"{'the graphs were' if program else 'an export was'} left out: {error}")
    if not program:
        return None
    return _load(store, program, names.wanted(export, class_name), names, options, progress)


def _load(
    store: Store,
    inputs: list[Input[Any]],
    wanted: str,
    names: _Names,
    options: LoadOptions,
    progress: Progress,
) -> LoadResult:
    """Load the inputs under the first name that is free, or that holds this very build."""
    programs = _stored_programs(store)
    own = next((item.span.sha256 for item in inputs if item.importer.kind == "pte"), None)
    choices = names.choices(wanted)
    first = name = next(choices)
    while True:
        if programs.get(name) in (None, own):
            try:
                result = load(store, inputs, replace(options, model=name), progress, answerable)
                break
            except (ConflictError, MismatchError):
                if name not in _stored_programs(store):  # So the inputs disagree with each other.
                    raise
        name = next(choices)
    names.used.add(name)
    if name != first:
        warn(f"model {first!r} holds another build, and is left as it was")
    return result


def _stored_programs(store: Store) -> dict[str, str | None]:
    """Return each model's name, with the hash of its program's file if it has one."""
    files = s.artifact.join(s.program, s.program.c.artifact_id == s.artifact.c.id)
    query = sa.select(s.model.c.name, s.artifact.c.sha256).select_from(
        s.model.outerjoin(files, s.artifact.c.model_id == s.model.c.id)
    )
    with store.reading() as connection:
        return {row.name: row.sha256 for row in connection.execute(query)}
