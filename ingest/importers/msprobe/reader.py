"""Read the JSON files of an msprobe dump."""

import hashlib
import json
import os
import re
from functools import lru_cache
from pathlib import Path

from etdb.errors import InputError
from etdb.ingest.decoding import json_text as js
from etdb.ingest.decoding.span import FormatError, Span, named
from etdb.ingest.importers.msprobe.folders import CONSTRUCT, DUMP, STACK, DumpFolder
from etdb.ingest.importers.msprobe.tree import build_tree, name_in_pass, node_named
from etdb.ingest.importers.msprobe.values import TENSOR_FOLDER, ValueReader
from etdb.ingest.records.recording import Fingerprint
from etdb.notes import warn
from etdb.values.snapshots import Snapshot


def fingerprint(path: Path, parts: list[DumpFolder]) -> Fingerprint:
    """Hash a dump, regardless of its path and of its JSON's encoding and whitespace."""
    digest, size = hashlib.sha256(), 0
    for part in parts:
        digest.update(f"\0{part.step} {part.rank}".encode())
        for file in (part.folder / name for name in (DUMP, CONSTRUCT, STACK)):
            if file.is_file():
                with named(file):
                    content = file.read_bytes()
                digest.update(b"\0")
                digest.update(_as_utf8(content).translate(None, b" \t\r\n"))
                size += len(content)
        for file in _tensor_files(part.folder / TENSOR_FOLDER):
            with named(file):
                span = Span.of_file(file)
            digest.update(b"\0" + os.fsencode(file.name) + span.sha256.encode())
            size += span.size
    return Fingerprint(b"", 0, size, path.resolve(), digest=digest.hexdigest())


def _as_utf8(document: bytes) -> bytes:
    encoding = json.detect_encoding(document)
    if encoding == "utf-8" and document.isascii():
        return document
    return document.decode(encoding, "replace").encode()


def _tensor_files(folder: Path) -> list[Path]:
    if folder.is_symlink() or not folder.is_dir():
        return []
    return sorted(
        path
        for path in folder.glob("*.pt")
        if not path.name.startswith(".") and path.is_file() and not path.is_symlink()
    )


def read_snapshot(part: DumpFolder) -> Snapshot:
    dump, construct, stack = (part.folder / name for name in (DUMP, CONSTRUCT, STACK))
    with named(dump):
        document = _document(dump)
        if not isinstance(document.get("data"), dict):
            raise FormatError("not an msprobe dump: it has no `data`")
        entries = {js.text(name): entry for name, entry in document["data"].items()}
        document["data"].clear()
        # msprobe begins with `task`, so a tool such as `jq -S` has rewritten this file.
        if [key for key in document if key in ("task", "data")] == ["data", "task"]:
            warn(
                f"{dump} was saved again with its keys in another order. Their order is the order "
                "of the calls, so `accuracy` may name the wrong cause; load the original"
            )
    with named(construct):
        parents = _parents(_document(construct)) if construct.exists() else {}
        if not parents and entries and document.get("level") in ("L0", "mix"):
            warn(f"{construct} is missing or empty, so the modules are not nested")
        names = dict.fromkeys([*parents, *filter(None, parents.values()), *entries])
        nodes = {name: node_named(js.short_name(name)) for name in names}
        root, ordered = build_tree(nodes, parents, list(entries))
    with named(stack):
        traces = read_stacks(_document(stack)) if stack.exists() else {}
    for name, node in nodes.items():
        node.stack_trace = traces.get(name)
        if node.is_backward and not node.stack_trace:
            node.stack_trace = traces.get(name_in_pass(name, "forward"))
    reader = ValueReader(part.folder)
    for name in list(entries):
        entry = entries.pop(name)  # Its memory is used again for the next node's values.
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
    """Return each node's parent, without the micro-steps that pipeline parallelism adds."""
    return {
        js.text(name): js.optional_text(
            parent[0] if isinstance(parent, list) and parent else parent, "a parent's name"
        )
        for name, parent in document.items()
        if not isinstance(parent, int)
    }


_FRAME = re.compile(r"File (.*), line (\d+), in (.*)")
_MSPROBE_ITSELF = re.compile(r"-packages[/\\]msprobe[/\\]")


def read_stacks(document: js.Object) -> dict[str, str]:
    """Return each node's trace. The file groups nodes by stack; older ones list each node."""
    traces = {}
    for key, entry in document.items():
        match entry:
            case [list() as nodes, list() as frames]:
                pass
            case list() as frames:
                nodes = [key]
            case _:
                continue
        trace = "".join(_frame(js.text(frame, "a frame")) for frame in reversed(frames))
        traces.update({js.text(node, "a node's name"): trace for node in nodes})
    return traces


@lru_cache(maxsize=4096)
def _frame(text: str) -> str:
    header_line, _, code = text.partition("\n")
    header_line, code = header_line.rstrip(), code.strip()
    found = _FRAME.fullmatch(header_line[:-1]) if header_line.endswith(",") else None
    if found is None or _MSPROBE_ITSELF.search(found[1]):
        return ""
    header = f'  File "{found[1]}", line {found[2]}, in {found[3]}\n'
    return f"{header}    {code}\n" if code else header
