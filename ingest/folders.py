"""Finding the files in a folder that are etdb's to read."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from etdb.ingest import detect
from etdb.ingest.decoding.span import Span, named
from etdb.ingest.importers.etdump.logged_rows import is_buffer
from etdb.ingest.importers.msprobe import folders as msprobe_folders
from etdb.ingest.importers.vela import files as vela_files
from etdb.ingest.importers.vela.files import Piece
from etdb.notes import warn
from etdb.store.names import listed

#: An empty or mangled model.pte is bad input, where an empty notes.txt is just not ours.
_OWN_SUFFIXES = {".etrecord", ".pt2", ".ptd", ".pte", ".bpte", ".etdp", ".tosa"}
_OF_MSPROBE = (msprobe_folders.DUMP, msprobe_folders.CONSTRUCT, msprobe_folders.STACK)


def top_files(folder: Path, is_msprobe: bool) -> tuple[list[tuple[Path, Span]], list[str]]:
    """The files to read, and the names of those of no known kind."""
    files, skipped = [], []
    for path in sorted(folder.iterdir()):
        is_taken = is_msprobe and path.name in _OF_MSPROBE
        if path.name.startswith(".") or is_taken or not path.is_file() or is_buffer(path):
            continue
        with named(str(path)):
            span = Span.of_file(path)
            if detect.identify(span) or vela_files.kind_of(span) or path.suffix in _OWN_SUFFIXES:
                files.append((path, span))
            else:
                skipped.append(path.name)
    return files, skipped


def why_empty(folder: Path) -> str:
    cause = "this folder holds no file of a kind that etdb reads"
    inner = sorted(path.name for path in folder.glob("[!.]*") if path.is_dir())
    return f"{cause}; its subfolders are read only if named: {listed(inner)}" if inner else cause


def vela_subfolders(folder: Path) -> list[Piece]:
    """Vela writes into a subfolder. Nothing there is read unless one holds its CSV files."""
    found, unread = [], []
    for path in sorted(folder.glob("[!.]*/[!.]*")):
        if path.suffix.lower() in vela_files.SUFFIXES and path.is_file():
            with suppress(OSError):  # The user did not name it, and it may be anybody's.
                span = Span.of_file(path)
                if kind := vela_files.kind_of(span):
                    found.append((str(path), kind, span))
                elif vela_files.is_named_like_one(path):
                    unread.append(path)
    pieces = []
    if any(kind in vela_files.CSV_KINDS for _, kind, _ in found):
        for path in unread:
            warn(f"skipped {path}: it is named like a file of Vela's, but is empty or damaged")
        for name, kind, span in found:
            with named(name):
                pieces.append(vela_files.read_piece(name, folder.resolve().name, kind, span))
    return pieces
