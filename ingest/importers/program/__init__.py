"""Importers of what runs on a device: programs (.pte), bundled programs and weights (.ptd)."""

from functools import partial

from etdb.ingest.decoding.span import Span, hash_ahead
from etdb.ingest.importers.base import Input, ModelImporter, Target
from etdb.ingest.importers.program.rows import write_data_file, write_program
from etdb.ingest.records.program import Bundle, DataFile, Program
from etdb.ingest.rows import fingerprints
from etdb.ingest.rows.slots import DATA, PROGRAM, TESTS, Part
from etdb.ingest.rows.test_cases import write_tests
from etdb.notes import warn
from etdb.text.numbers import counted


class ProgramImporter(ModelImporter[Program]):
    kind, description, suffixes, rank = "pte", "programs (.pte)", (".pte",), 10
    magic, identifier = rb".{4}ET12", (b"ET", "a program")
    slots = (PROGRAM,)

    def parse(self, span: Span) -> Program:
        from etdb.ingest.importers.program.reader import read_program

        program = read_program(span)
        hash_ahead(_unnamed_constants(program))
        return program

    def describe(self, content: Program) -> str:
        return _describe(content)

    def parts(self, target: Target, item: Input[Program]) -> list[Part]:
        return [_program_part(target, item.name, item.content)]

    def fill_gap(self, target: Target, item: Input[Program], artifact_id: int) -> None:
        from etdb.ingest.importers.program.upgrade import complete_program

        complete_program(target.writer, artifact_id, item.content)


class BundleImporter(ModelImporter[Bundle]):
    kind, description, suffixes, rank = "bundle", "bundled programs", (".bpte",), 20
    magic, identifier = rb".{4}BP0[4-8]", (b"BP", "a bundled program")
    slots = (PROGRAM, TESTS)

    def parse(self, span: Span) -> Bundle:
        from etdb.ingest.importers.program.bundle import read_bundle

        return read_bundle(span)

    def describe(self, content: Bundle) -> str:
        return f"{counted(len(content.cases), 'test case')}, {_describe(content.program)}"

    def parts(self, target: Target, item: Input[Bundle]) -> list[Part]:
        tests = fingerprints.tests_content(item.content)
        write = partial(write_tests, target.writer, target.methods, item.content)
        program = _program_part(target, item.name, item.content.program)
        return [program, Part(TESTS, tests, tests, write)]

    def fill_gap(self, target: Target, item: Input[Bundle], artifact_id: int) -> None:
        from etdb.ingest.importers.program.upgrade import complete_program

        complete_program(target.writer, artifact_id, item.content.program)


class DataFileImporter(ModelImporter[DataFile]):
    kind, description, suffixes, rank = "ptd", "weights (.ptd)", (".ptd",), 30
    magic, identifier = rb".{4}FT01", (b"FT", "a .ptd")
    slots = (DATA,)

    def parse(self, span: Span) -> DataFile:
        from etdb.ingest.importers.program.data_file import read_data_file

        return read_data_file(span)

    def describe(self, content: DataFile) -> str:
        size = sum(entry.span.size for entry in content.entries)
        return f"{counted(len(content.entries), 'item')} of data, {counted(size, 'byte')}"

    def parts(self, target: Target, item: Input[DataFile]) -> list[Part]:
        file = item.content
        names = frozenset(entry.name for entry in file.entries)
        hashes = fingerprints.data_outline(file), file.data.sha256
        write = partial(write_data_file, target.writer, file)
        return [Part(DATA, *hashes, write, name=min(names, default=None), defines=names)]


def _unnamed_constants(program: Program) -> list[Span]:
    """Return the constants that storing will hash: of those that share their bytes, the first."""
    tensors = (tensor for method in program.methods for tensor in method.tensors.values())
    spans = [tensor.data for tensor in tensors if tensor.data and not tensor.qualified_name]
    firsts: dict[tuple[int, int], Span] = {}
    return [firsts.setdefault((span.offset, span.size), span) for span in spans]


def _describe(program: Program) -> str:
    steps = [step for method in program.methods for step in method.instructions]
    delegates = sum(step.kind == "delegate" for step in steps)
    counts = {"method": len(program.methods), "instruction": len(steps), "delegate": delegates}
    return ", ".join(counted(number, noun) for noun, number in counts.items())


def _program_part(target: Target, file: str, program: Program) -> Part:
    _warn_of_unknown_kinds(file, program)
    target.methods.learn([method.name for method in program.methods if method.instructions])
    write = partial(write_program, target.writer, target.model.id, target.methods, program)
    return Part(PROGRAM, fingerprints.program_outline(program), program.data.sha256, write)


def _warn_of_unknown_kinds(file: str, program: Program) -> None:
    for method in program.methods:
        counts = {
            "instruction": sum(step.kind == "unknown" for step in method.instructions),
            "value": sum(kind == "unknown" for kind in method.scalar_types.values()),
        }
        if found := " and ".join(counted(n, noun) for noun, n in counts.items() if n):
            warn(
                f"{file}: {method.name} has {found} of unknown kind, which no count of "
                "kernels or tensors includes; the file is damaged, or newer than etdb"
            )
