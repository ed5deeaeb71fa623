"""Hashes that tell whether two files hold the same thing, though their bytes differ."""

import hashlib
from collections.abc import Iterable, Iterator

from msgspec.structs import astuple

from etdb.ingest.decoding.span import Tensor, hash_all
from etdb.ingest.records.graph import Export, Graph, MappedInstruction
from etdb.ingest.records.program import Bundle, DataFile, Program
from etdb.values.dtypes import Scalar


def _digest(items: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(ascii(item).encode())
    return digest.hexdigest()


def _numbers(value: Tensor | Scalar) -> object:
    return (value.dtype, value.shape, value.data.sha256) if isinstance(value, Tensor) else value


def program_outline(program: Program) -> str:
    return _digest(
        (
            method.name,
            [(step.kind, step.kernel, step.jump_target) for step in method.instructions],
            [delegate.backend for delegate in method.delegates],
            [(tensor.dtype, tensor.shape) for tensor in method.tensors.values()],
        )
        for method in program.methods
    )


def data_outline(file: DataFile) -> str:
    return _digest(sorted((entry.name, entry.span.size) for entry in file.entries))


def tests_content(bundle: Bundle) -> str:
    cases = (
        (case.method, [*map(_numbers, case.inputs)], [*map(_numbers, case.expected_outputs)])
        for case in bundle.cases
    )
    return _digest([*cases, *map(astuple, bundle.attachments)])


def maps_content(maps: dict[str, list[MappedInstruction]]) -> str:
    return _digest(
        (method, step.position, step.handles, step.backend, step.event_handles)
        for method in sorted(maps)
        for step in maps[method]
    )


def graph_outline(graph: Graph) -> str:
    """Hash the operators and their fixed sizes. Symbols are left out: each export renames them."""

    def describe(graph: Graph) -> Iterator[object]:
        for node in graph.nodes:
            shape = graph.values[node.results[0]].shape if node.results else None
            yield node.op, [size if isinstance(size, int) else None for size in shape or ()]
            for subgraph in node.subgraphs:
                yield list(describe(subgraph))

    return _digest(describe(graph))


def export_content(export: Export, outline: str) -> str:
    """Hash the names, arguments and weights too. `outline` is the graph's."""

    def describe(graph: Graph) -> Iterator[object]:
        for node in graph.nodes:
            # Emitting overwrites the final graph's handles, which not every object can undo.
            yield node.name, node.arguments, export.stage == "final" or node.debug_handle
            for subgraph in node.subgraphs:
                yield list(describe(subgraph))

    hash_all([weight.data for weight in export.weights.values()])
    weights = [(name, _numbers(export.weights[name])) for name in sorted(export.weights)]
    return _digest([outline, *describe(export.graph), *weights])
