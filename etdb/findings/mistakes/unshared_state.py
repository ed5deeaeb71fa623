"""A buffer through which one method should reach another, while each has its own copy."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from etdb.accuracy.device.state.starts import changed_buffers, needed_reads, state_tensors
from etdb.findings.finding import Finding, Stake, details
from etdb.findings.mistakes.facts import ExportedMethod, located
from etdb.store.rows import Row
from etdb.text.words import first_few, joined

_FIX = (
    "Export with `ExecutorchBackendConfig(emit_mutable_buffer_names=True, memory_planning_pass="
    "MemoryPlanningPass(share_mutable_buffers=True))`, and give both methods the same memory "
    "arenas, as `Module` does with `share_memory_arenas`."
)


def unshared_state(methods: Sequence[ExportedMethod]) -> Iterator[Finding]:
    """Report a method that only reads what another writes, or only writes what another reads.

    If both read and write it, each may well be meant to have its own.
    """
    known = [method for method in methods if method.has_graph and method.has_program]
    private = {method: _private_buffers(method) for method in known if len(known) > 1}
    if not any(private.values()):
        return
    readers = {method: _readers(method) for method in known}
    for writer, reader in permutations(known, 2):
        assert reader.graph is not None
        changed = changed_buffers(reader.graph)
        names = [
            name
            for name in private[writer]
            if name in readers[reader] and (name not in changed or name not in readers[writer])
        ]
        if names:
            yield _finding(writer, reader, names, readers[reader][names[0]])


def _private_buffers(method: ExportedMethod) -> list[str]:
    changed = {
        o.qualified_name for o in method.special_outputs if o.output_role == "buffer_mutation"
    }
    state = state_tensors(method.connection, method.id)
    return [t.graph_name for t in state if t.graph_name in changed and not t.is_shared]


def _readers(method: ExportedMethod) -> dict[str, list[Row]]:
    """Return the operators that read each buffer's contents, by its name."""
    graph = method.graph
    assert graph is not None
    needed = needed_reads(graph, changed_buffers(graph))
    return {v.qualified_name: needed[v.id] for v in graph.top_level("buffer") if v.id in needed}


def _finding(
    writer: ExportedMethod, reader: ExportedMethod, names: Sequence[str], operators: Sequence[Row]
) -> Finding:
    buffers = joined(first_few(names, 1))
    return Finding(
        "unshared_state",
        f"{writer.name} writes the buffer {buffers}, but the method {reader.name} has a "
        "copy of its own, and so never sees the change.",
        reader.name,
        **located(next(iter(operators), None), names[0].rpartition(".")[0] or None),
        amount=len(names),
        unit="buffers",
        details=details("memory", reader.overview.model, "--by", "tensor"),
        fix=_FIX,
        stake=Stake.WRONG_OUTPUT,
    )
