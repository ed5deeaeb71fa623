"""Turning what the user handed over into decoded inputs, before the database is touched.

A reader is imported when it is needed, as imports are much of a short load's time.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from etdb.errors import InputError, UsageError
from etdb.ingest import detect
from etdb.ingest.decoding.span import FormatError, Span, named
from etdb.ingest.importers.etdump.logged_rows import is_buffer
from etdb.ingest.importers.live import kinds
from etdb.ingest.importers.live.digest import span_for
from etdb.ingest.importers.msprobe import folders as msprobe_folders
from etdb.ingest.records.content import Content
from etdb.ingest.records.dump import Dump
from etdb.ingest.records.graph import Record
from etdb.ingest.records.recording import Snapshots
from etdb.ingest.records.vela import Estimate
from etdb.notes import note
from etdb.store.names import listed
from etdb.text.numbers import counted
from etdb.text.paths import expanded

if TYPE_CHECKING:
    from etdb.ingest.importers.vela.files import Piece

Progress = Callable[[str], None]
_LIVE = ("live", "live_etrecord")


class Input(Struct, frozen=True, eq=False):
    name: str  # As the user wrote it, for messages.
    stem: str | None  # What a model or run is named after; None for bytes.
    folder: str | None  # The name of the folder, if the user named that and not the file.
    kind: str
    span: Span
    content: Content
    log_path: Path | None = None  # The console log that `span` was decoded from.

    @property
    def is_run(self) -> bool:
        return isinstance(self.content, Dump | Estimate | Snapshots)


def read_inputs(given: Sequence[object], progress: Progress) -> list[Input]:
    """In the order given. A file that occurs twice is read once."""
    inputs: dict[str, Input] = {}
    pieces: list[Piece] = []
    items = list(_flattened(given))
    for item in items:
        is_live = kinds.kind_of(item) is not None
        for found in _read_live(item, items, progress) if is_live else _read(item, progress):
            if not isinstance(found, Input):
                pieces.append(found)
                continue
            first = inputs.setdefault(found.span.sha256, found)
            if (first.kind, found.kind) == ("etdump", "console_log"):  # Only a log hints at a unit.
                inputs[found.span.sha256] = found
    if pieces:
        inputs |= {item.span.sha256: item for item in _estimate(pieces, is_alone=not inputs)}
    if not inputs and items:
        raise UsageError("a debug buffer holds only bytes; load its dump, which describes them")
    if not inputs:
        raise UsageError("there is nothing to load: give files, folders, bytes or objects")
    return list(inputs.values())


def _estimate(pieces: Sequence[Piece], is_alone: bool) -> list[Input]:
    """All of Vela's files in one load make one run."""
    from etdb.ingest.importers.vela import files as vela_files

    tables = [piece for piece in pieces if piece.kind in vela_files.CSV_KINDS]
    if not tables:
        for piece in (piece for piece in pieces if piece.kind != vela_files.TOSA):
            cause = f"a {piece.kind} is read only together with Vela's CSV files"
            if is_alone:
                raise InputError(piece.name, cause)
            note(f"skipped {piece.name}: {cause}")
        return []
    estimate = vela_files.gather(pieces)
    first = tables[0]
    name = first.name + (f" and {len(tables) - 1} more" if len(tables) > 1 else "")
    return [Input(name, "vela", first.folder, "vela", vela_files.span_of(estimate), estimate)]


def at_stage(inputs: Sequence[Input], stage: str) -> list[Input]:
    """The inputs, with the one whose stage the user may choose put at `stage`."""
    records = {
        item: item.content
        for item in inputs
        if isinstance(item.content, Record) and item.kind in ("pt2", *_LIVE)
    }
    stages = {export.stage for record in records.values() for export in record.exports}
    if len(records) != 1 or len(stages) != 1:
        found = listed(list(dict.fromkeys(item.name for item in records))) if records else "none"
        found += f", at {listed(sorted(stages))}" if len(stages) > 1 else ""
        raise UsageError(
            "--stage applies to one .pt2 or live object that holds one stage, "
            f"but this load holds {found}"
        )
    [(chosen, record)] = records.items()
    record = replace(record, exports=[replace(export, stage=stage) for export in record.exports])
    span = span_for(chosen.kind, record) if chosen.kind in _LIVE else chosen.span
    return [replace(item, span=span, content=record) if item is chosen else item for item in inputs]


def _flattened(given: Sequence[object]) -> Iterator[object]:
    for item in given:
        yield from item if isinstance(item, list | tuple) else [item]


def _read(item: object, progress: Progress) -> Sequence[Input | Piece]:
    if isinstance(item, Input):  # A capture.
        return [item]
    if isinstance(item, bytes | bytearray | memoryview):
        span = Span.of_bytes(bytes(item))
        return _decode(f"<{span.size:,} bytes>", None, None, span, progress)
    if not isinstance(item, str | os.PathLike):
        raise kinds.refusal(item)
    name = os.fsdecode(item)
    path = expanded(name)
    with named(name):
        if path.is_dir():
            return _read_folder(name, path, progress)
        if is_buffer(path):
            return []
        dump = _read_msprobe(name, path, progress)
        return dump or _decode(name, path.stem, None, Span.of_file(path), progress)


def _read_msprobe(name: str, path: Path, progress: Progress) -> list[Input]:
    parts = msprobe_folders.find_parts(path)
    if not parts:
        return []
    from etdb.ingest.importers.msprobe import reader as msprobe

    progress(f"Reading {path.name}")
    stem, span = msprobe_folders.dump_name(path), msprobe.fingerprint(path, parts)
    return [Input(name, stem, stem, "msprobe", span, msprobe.read_recording(parts))]


def _read_live(item: object, beside: Sequence[object], progress: Progress) -> list[Input | Piece]:
    from etdb.ingest.importers.live.objects import read_object  # This imports torch.

    name = f"<{kinds.kind_of(item)}>"
    progress(f"Reading {name}")
    with named(name):
        held = read_object(item, beside)
    files = [_decode(name, held.class_name, None, span, progress) for span in held.files]
    return list(chain.from_iterable(files)) + [
        Input(name, held.class_name, None, kind, span_for(kind, record), record)
        for kind, record in held.records.items()
    ]


def _read_folder(name: str, folder: Path, progress: Progress) -> list[Input | Piece]:
    from etdb.ingest import folders

    inputs: list[Input | Piece] = [*_read_msprobe(name, folder, progress)]
    files, skipped = folders.top_files(folder, is_msprobe=bool(inputs))
    for path, span in files:
        inputs += _decode(str(path), path.stem, folder.resolve().name, span, progress)
    inputs += folders.vela_subfolders(folder)
    if not inputs:
        raise InputError(name, folders.why_empty(folder))
    if skipped:
        note(f"skipped {counted(len(skipped), 'file')} of no known kind: {listed(skipped)}")
    return inputs


def _decode(
    name: str, stem: str | None, folder: str | None, span: Span, progress: Progress
) -> Sequence[Input | Piece]:
    progress(f"Reading {Path(name).name}")
    with named(name):
        kind = detect.identify(span)
        pieces = _as_piece(name, folder, span) if kind in (None, "tosa") else []
        if kind is None and pieces:
            return pieces
        if kind is None:
            raise FormatError(detect.why_unknown(span))
        if kind == "console_log":
            return _dumps_in_log(name, stem, folder, span)
        with span.hashed_meanwhile():
            content = detect.read(kind, span)
        return [Input(name, stem, folder, kind, span, content), *pieces]


def _as_piece(name: str, folder: str | None, span: Span) -> list[Piece]:
    from etdb.ingest.importers.vela import files as vela_files

    role = vela_files.kind_of(span)
    return [vela_files.read_piece(name, folder, role, span)] if role else []


def _dumps_in_log(name: str, stem: str | None, folder: str | None, log: Span) -> list[Input]:
    """Each is identified by its decoded bytes, so that it matters not how the log was saved."""
    from etdb.ingest.importers.console_log.reader import read_log

    dumps = read_log(log)
    return [
        Input(
            name if len(dumps) == 1 else f"{name}:{line}",
            stem if number == 1 else f"{stem or 'run'}-{number}",
            folder,
            "console_log",
            span,
            dump,
            log.path,
        )
        for number, (line, span, dump) in enumerate(dumps, 1)
    ]
