"""Find msprobe's dump folders: `stepN/rankN/` or `stepN/procPID/`, each with a dump.json."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from etdb.ingest.decoding.span import FormatError
from etdb.notes import warn

DUMP, CONSTRUCT, STACK = "dump.json", "construct.json", "stack.json"

_STEP = re.compile(r"step(\d{1,18})")
_PROCESS = re.compile(r"rank(\d{1,18})?|proc\d+")


class DumpFolder(NamedTuple):
    """The folder of one step of one process."""

    step: int
    rank: int | None
    folder: Path


def find_folders(path: Path) -> list[DumpFolder]:
    """Return the folders in order. `path` is a whole dump, a step, a rank or a dump.json."""
    if not path.is_dir():
        return [_dump_folder(path.parent)] if path.name == DUMP and path.is_file() else []
    if (path / DUMP).is_file():
        return [_dump_folder(path)]
    steps = _subfolders(path, _STEP) or [path]
    folders = [folder for step in steps for folder in _subfolders(step, _PROCESS)]
    parts = [_dump_folder(folder) for folder in folders if (folder / DUMP).is_file()]
    for folder in folders if parts else ():
        if not (folder / DUMP).is_file():
            warn(f"skipped {folder}: it has no {DUMP}")
    for (step, rank), number in Counter(part[:2] for part in parts).items():
        if number > 1:
            names = ", ".join(part.folder.name for part in parts if part[:2] == (step, rank))
            raise FormatError(
                f"step {step} was dumped by several processes that no rank tells apart ({names}). "
                "Load the folder of each by itself"
            )
    return sorted(parts, key=lambda part: (part.step, part.rank is not None, part.rank))


def dump_name(path: Path) -> str:
    """Return the name of the folder that holds the steps, given any path within it."""
    folder = (path if path.is_dir() else path.parent).resolve()
    for level in (_PROCESS, _STEP):
        if level.fullmatch(folder.name):
            folder = folder.parent
    return folder.name


def _subfolders(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    return sorted(p for p in folder.iterdir() if pattern.fullmatch(p.name) and p.is_dir())


def _dump_folder(folder: Path) -> DumpFolder:
    whole = folder if _PROCESS.fullmatch(folder.name) else folder.resolve()
    step = _STEP.fullmatch(whole.parent.name) or _STEP.fullmatch(whole.parent.resolve().name)
    process = _PROCESS.fullmatch(whole.name)
    rank = int(process[1]) if process and process[1] else None
    return DumpFolder(int(step[1]) if step else 0, rank, folder)
