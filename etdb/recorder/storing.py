"""Name the exports in a spool, and load each as a model. Nothing stored is replaced."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from etdb.errors import InputError, UsageError
from etdb.gc_pause import collector_paused
from etdb.ingest.beside import load_beside
from etdb.ingest.importers.base import Input, Progress
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.naming import as_name
from etdb.ingest.records.program import Program
from etdb.notes import collect_notes, warn
from etdb.questions.registry import answerable
from etdb.recorder.exports import SpooledExport, read_exports
from etdb.recorder.hook.spool import PROBLEMS, Spool
from etdb.recorder.lines import read_lines
from etdb.results import LoadResult
from etdb.store import Store


def store_exports(
    store: Store, spool: Spool, options: LoadOptions, progress: Progress | None = None
) -> Iterator[LoadResult]:
    """Load each export in a transaction of its own, programs before failed exports."""
    for problem in dict.fromkeys(read_lines(spool, f"*{PROBLEMS}", str, "problems")):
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
    program = next((item.content for item in inputs if isinstance(item.content, Program)), None)
    options = replace(options, model=wanted)
    result = load_beside(store, inputs, program, options, progress, answerable, names.used)
    names.used.add(result.model)
    return result
