"""An input whose memory layout came from the example, and is not the one that callers will use."""

from collections.abc import Iterator

from etdb.findings.finding import Finding, Stake, details
from etdb.findings.mistakes.facts import ExportedMethod, located
from etdb.store import schema as s
from etdb.store.rows import rows_with
from etdb.values.literals import parse_sizes
from etdb.values.operator_kinds import CUSTOM


def input_layout(method: ExportedMethod) -> Iterator[Finding]:
    inputs = {t.input_position: t for t in method.inputs}
    for row in rows_with(method.connection, s.signature.c.method_id, method.id):
        if row.kind != "input" or row.memory_layout in (None, "contiguous"):
            continue
        # With one channel, or one pixel, both layouts put the elements in the same order.
        _, channels, *others = (*(parse_sizes(row.shape) or ()), 1, 1)
        is_same = row.memory_layout == "channels last" and 1 in (channels, max(others))
        tensor = inputs.get(row.position)
        if is_same or tensor is None or _is_asked_for(method):
            continue
        readers = (each for each in method.instructions if tensor in method.reads(each))
        first = next((op for each in readers for op in method.operators_of(each)), None)
        found = Finding(
            "input_layout",
            f"{method.name} reads {method.input_name(tensor)} in the layout of the example, which "
            f"is {row.memory_layout}. The runtime does not check that, so a caller who passes a "
            "contiguous tensor gets wrong outputs and no error.",
            method.name,
            **located(first),
            details=details("needs", method.overview.model),
            fix="Export with `.contiguous()` on the example input. If the layout is meant, pass "
            "every input in it.",
            stake=Stake.WRONG_OUTPUT,
        )
        # Bundled test cases carry their layout, and suggest that it was chosen.
        cases = rows_with(method.connection, s.test_case.c.method_id, method.id)
        if any(case.origin == "bundle" for case in cases):
            summary = f"{method.input_name(tensor)} must be {row.memory_layout}"
            found = found._replace(stake=Stake.FACT, fix=None, summary=summary)
        yield found


def _is_asked_for(method: ExportedMethod) -> bool:
    """Return whether it is built for an NPU or a kernel library, which want channels last."""
    delegates = rows_with(method.connection, s.delegate.c.method_id, method.id)
    has_library = any(each.kernel_kind == CUSTOM for each in method.instructions)
    return has_library or any(each.target for each in delegates)
