"""A buffer that a method changes, and whose first contents are not in the program."""

from collections.abc import Iterator, Sequence

from etdb.accuracy.device.state import starts
from etdb.findings.finding import Finding, Stake, details
from etdb.findings.mistakes.facts import ExportedMethod, located
from etdb.ingest.records.kernels import op_family
from etdb.notes import note
from etdb.text.numbers import counted

#: These replace a part of a buffer, and pass the rest on.
_PARTIAL_WRITES = {"slice_scatter", "select_scatter", "index_put"}


def lost_state(method: ExportedMethod) -> Iterator[Finding]:
    if not method.has_graph:
        _note_unknown_starts(method)
    elif not method.has_program:
        _note_missing_program(method)
    elif _has_unstored_state(method):
        assert method.graph is not None
        if lost := starts.lost_starts(method.connection, method.id, method.graph):
            yield _finding(method, lost)


def _has_unstored_state(method: ExportedMethod) -> bool:
    return any(map(starts.is_unstored, starts.state_tensors(method.connection, method.id)))


def _finding(method: ExportedMethod, lost: Sequence[starts.LostStart]) -> Finding:
    first = lost[0]
    words = (
        f"The buffer {first.name} {first.described} and {method.name} changes it, but the .pte "
        "does not store that start. On the device it starts with whatever its memory holds, "
        "usually zeros, so the outputs are wrong"
    )
    readers = {op_family(op.op) for each in lost for op in each.readers}
    if readers and readers <= _PARTIAL_WRITES:
        words += ", unless the method reads only the parts of it that it has written"
    words += "."
    if len(lost) > 1:
        words += f" The same goes for {counted(len(lost) - 1, 'more buffer')}."
    return Finding(
        "lost_state",
        words,
        method.name,
        **located(next(iter(first.readers), None), first.module or None),
        amount=len(lost),
        unit="buffers",
        details=details("memory", method.overview.model, "--by", "tensor"),
        fix=starts.how_to_store(lost),
        stake=Stake.WRONG_OUTPUT,
    )


def _note_unknown_starts(method: ExportedMethod) -> None:
    """A program alone does not say what its buffers held at export, and most hold zeros."""
    if _has_unstored_state(method):
        note(
            "the program keeps buffers between calls, and does not store how they start; "
            "load the ETRecord to check that they start at zero"
        )


def _note_missing_program(method: ExportedMethod) -> None:
    if not method.special_outputs:
        return
    graph = method.graph
    assert graph is not None
    changed = starts.changed_buffers(graph)
    buffers = [value for value in graph.top_level("buffer") if value.qualified_name in changed]
    for first in starts.nonzero_starts(method.connection, method.id, graph, buffers)[:1]:
        note(
            f"the buffer {first.name} {first.described} and {method.name} changes it; load the "
            ".pte to check that it stores that start, as by default it does not"
        )
