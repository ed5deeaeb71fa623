"""Toy formats, as examples of importers. Each is a heading and then `name=value` lines."""

import hashlib
from functools import partial

import numpy as np

from etdb.ingest.decoding.span import FormatError
from etdb.ingest.importers.base import ModelImporter, RunImporter
from etdb.ingest.importers.etdump import DumpImporter
from etdb.ingest.records.dump import KERNEL_PREFIX, METHOD_EVENT, Block, Dump, EventKey
from etdb.ingest.rows.slots import Part, Slot
from etdb.store import schema as s

#: The lines that would go into `IMPORTERS`, in ingest/importers/__init__.py.
REGISTRY_LINES = [
    "tests.recipes.toy_format:HeapLogImporter",
    "tests.recipes.toy_format:KernelTimesImporter",
    "tests.recipes.toy_format:BuildInfoImporter",
]


def read_pairs(span):
    lines = span.read().decode(errors="replace").splitlines()[1:]
    if not all("=" in line for line in lines):
        raise FormatError("a line is not of the form name=value")
    return dict(line.split("=", 1) for line in lines)


class HeapLogImporter(RunImporter):
    """A run: the bytes that each allocator handed out."""

    kind, description, magic = "heap_log", "heap logs", rb"# heap log\n"

    def parse(self, span):
        pairs = read_pairs(span)
        if not all(size.isdecimal() for size in pairs.values()):
            raise FormatError("a size is not a number")
        return {allocator: int(size) for allocator, size in pairs.items()}

    def describe(self, content):
        return f"{sum(content.values())} bytes allocated"

    def write(self, writer, item, run_id, artifact_id):
        for position, (allocator, size) in enumerate(item.content.items()):
            writer.add(
                s.allocation,
                run_id=run_id,
                block_position=0,
                block_name="heap log",
                position=position,
                allocator_number=position + 1,
                allocator=allocator,
                size_bytes=size,
            )


class KernelTimesImporter(DumpImporter):
    """A timed run of one iteration: each kernel in the program's order, and its nanoseconds."""

    kind, description, magic = "kernel_times", "kernel times", rb"# kernel times\n"
    suffixes, identifier = (), None  # Or they would be an ETDump's.

    def parse(self, span):
        # As the runtime does, put each kernel's event inside its instruction's, and all of them
        # inside the method's. A block is one iteration.
        events, now = [], 0
        for instruction, (kernel, nanoseconds) in enumerate(read_pairs(span).items()):
            start, now = now, now + int(nanoseconds)
            for name in (KERNEL_PREFIX + kernel, "OPERATOR_CALL"):
                events.append((EventKey(0, instruction, name, None), start, now))
        events.append((EventKey(-1, 0, METHOD_EVENT, None), 0, now))
        keys, starts, ends = zip(*events, strict=True)
        return Dump(
            blocks=[Block("Execute", None, 0, len(events))],
            keys=list(keys),
            key_index=np.arange(len(keys), dtype=np.int32),
            start=np.array(starts, np.uint64),
            end=np.array(ends, np.uint64),
        )


#: A model has one set of build settings, so a file with others conflicts with the stored one.
SETTINGS = Slot("settings", "set of build settings", s.attachment)


class BuildInfoImporter(ModelImporter):
    """A file that describes a model: the settings that it was built with."""

    kind, description, magic = "build_info", "build settings", rb"# build info\n"
    slots = (SETTINGS,)

    def parse(self, span):
        return read_pairs(span)

    def describe(self, content):
        return f"the settings {', '.join(content)}"

    def parts(self, target, item):
        digest = hashlib.sha256(ascii(sorted(item.content.items())).encode()).hexdigest()
        write = partial(write_settings, target.writer, item.content)
        return [Part(SETTINGS, digest, digest, write)]


def write_settings(writer, settings, artifact_id):
    for name, value in settings.items():
        writer.add(s.attachment, artifact_id=artifact_id, name=name, kind="string", literal=value)
