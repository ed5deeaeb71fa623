"""msprobe's dump folders: `stepN/rankN/` or `stepN/procPID/`, each with a dump.json."""

from __future__ import annotations

import codecs
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from etdb.errors import InputError
from etdb.ingest.formats import json_text as js
from etdb.ingest.formats.msprobe_stacks import read_stacks
from etdb.ingest.formats.msprobe_tree import build_tree, node_named, twin
from etdb.ingest.formats.msprobe_values import TENSOR_FOLDER, ValueReader
from etdb.ingest.formats.records.recording import Fingerprint, Recording
from etdb.ingest.formats.span import FormatError, Span
from etdb.notes import warn
from etdb.snapshots import Snapshot

DUMP, CONSTRUCT, STACK = "dump.json", "construct.json", "stack.json"

_STEP = re.compile(r"step(\d{1,18})")
_PROCESS = re.compile(r"rank(\d{1,18})?|proc\d+")


class Part(NamedTuple):
    """The folder of one step of one process."""

    step: int
    rank: int | None
    folder: Path


def find_parts(path: Path) -> list[Part]:
    """In order. `path` is a dump's folder, one of its steps or ranks, or a dump.json."""
    if not path.is_dir():
        return [_part(path.parent)] if path.name == DUMP and path.is_file() else []
    if (path / DUMP).is_file():
        return [_part(path)]
    steps = _subfolders(path, _STEP) or [path]
    folders = [folder for step in steps for folder in _subfolders(step, _PROCESS)]
    parts = [_part(folder) for folder in folders if (folder / DUMP).is_file()]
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
    """The name of the folder that holds the steps, whichever part of it `path` is."""
    folder = (path if path.is_dir() else path.parent).resolve()
    for level in (_PROCESS, _STEP):
        if level.fullmatch(folder.name):
            folder = folder.parent
    return folder.name


def _subfolders(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    return sorted(p for p in folder.iterdir() if pattern.fullmatch(p.name) and p.is_dir())


def _part(folder: Path) -> Part:
    whole = folder if _PROCESS.fullmatch(folder.name) else folder.resolve()
    step = _STEP.fullmatch(whole.parent.name) or _STEP.fullmatch(whole.parent.resolve().name)
    process = _PROCESS.fullmatch(whole.name)
    rank = int(process[1]) if process and process[1] else None
    return Part(int(step[1]) if step else 0, rank, folder)


def read_recording(parts: list[Part]) -> Recording:
    return Recording([partial(_read_snapshot, part) for part in parts])


def fingerprint(path: Path, parts: list[Part]) -> Fingerprint:
    """Its hash is the same wherever the dump lies, and however its JSON was saved."""
    digest, size = hashlib.sha256(), 0
    for part in parts:
        digest.update(f"\0{part.step} {part.rank}".encode())
        for file in (part.folder / name for name in (DUMP, CONSTRUCT, STACK)):
            if file.is_file():
                with _named(file):
                    content = file.read_bytes()
                    digest.update(b"\0" + _as_utf8(content).translate(None, b" \t\r\n"))
                size += len(content)
        for file in _tensor_files(part.folder / TENSOR_FOLDER):
            with _named(file):
                span = Span.of_file(file)
            digest.update(b"\0" + os.fsencode(file.name) + span.sha256.encode())
            size += span.size
    return Fingerprint(b"", 0, size, path.resolve(), digest=digest.hexdigest())


def _tensor_files(folder: Path) -> list[Path]:
    if folder.is_symlink() or not folder.is_dir():
        return []
    return sorted(
        path
        for path in folder.glob("*.pt")
        if not path.name.startswith(".") and path.is_file() and not path.is_symlink()
    )


def _as_utf8(content: bytes) -> bytes:
    encoding = json.detect_encoding(content)
    if encoding.startswith("utf-8"):
        return content.removeprefix(codecs.BOM_UTF8)
    return content.decode(encoding, "replace").encode()


def _read_snapshot(part: Part) -> Snapshot:
    dump, construct, stack = (part.folder / name for name in (DUMP, CONSTRUCT, STACK))
    with _named(dump):
        document = _document(dump)
        if not isinstance(document.get("data"), dict):
            raise FormatError("not a dump of msprobe's: it has no `data`")
        entries = {js.text(name): entry for name, entry in document["data"].items()}
        # msprobe begins with `task`, so a tool such as `jq -S` has been at this file.
        if [key for key in document if key in ("task", "data")] == ["data", "task"]:
            warn(
                f"{dump} was saved again with its keys in another order. Their order is the order "
                "of the calls, so `accuracy` may name the wrong cause; load the original"
            )
    with _named(construct):
        parents = _parents(_document(construct)) if construct.exists() else {}
        if not parents and entries and document.get("level") in ("L0", "mix"):
            warn(f"{construct} is missing or empty, so the modules are not nested")
        names = dict.fromkeys([*parents, *filter(None, parents.values()), *entries])
        nodes = {name: node_named(name) for name in names}
        root, ordered = build_tree(nodes, parents, list(entries))
    with _named(stack):
        traces = read_stacks(_document(stack)) if stack.exists() else {}
    for name, node in nodes.items():
        node.stack_trace = traces.get(name)
        if node.is_backward and not node.stack_trace:
            node.stack_trace = traces.get(twin(name, "forward"))
    reader = ValueReader(part.folder)
    for name, entry in entries.items():
        read = reader.of_gradients if nodes[name].kind == "gradients" else reader.of_call
        try:
            nodes[name].values = read(name, js.optional_mapping(entry, "a node's values"))
        except FormatError as error:
            raise InputError(str(dump), f"{name}: {error}") from error
    return Snapshot(part.step, part.rank, root, ordered)


def _document(path: Path) -> js.Object:
    content = path.read_bytes()
    if not content:
        raise FormatError("the file is empty")
    return js.mapping(js.parse(content), "an object")


def _parents(document: js.Object) -> dict[str, str | None]:
    """Under pipeline parallelism a parent comes with its micro-step, and one key counts those."""
    return {
        js.text(name): js.optional_text(
            parent[0] if isinstance(parent, list) and parent else parent, "a parent's name"
        )
        for name, parent in document.items()
        if not isinstance(parent, int)
    }


@contextmanager
def _named(path: Path) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise InputError(str(path), str(error)) from error
    except OSError as error:
        raise InputError(str(path), (error.strerror or str(error)).lower()) from error
