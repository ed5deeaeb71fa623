"""Combine what the backends take for each delegate into parts of the RAM, by their lifetimes."""

from collections.abc import Iterator, Sequence

from etdb.ingest.backends import backend_named
from etdb.ingest.link.derived.ram.parts import RamPartRow, StoredProgram
from etdb.store import ram
from etdb.store.rows import Row, grouped

#: A delegate has no rows if an upgrade could not read its program again.
_USES = f"""
SELECT delegate.id AS delegate_id, backend, coalesce(kind, 'memory') AS kind,
    delegate_memory.size_bytes, coalesce(basis, '{ram.UNKNOWN}') AS basis, lifetime,
    coalesce(reason, 'its blob is not stored; load the .pte again') AS reason
FROM delegate LEFT JOIN delegate_memory ON delegate_id = delegate.id
WHERE program_id = :id {{}} ORDER BY delegate.id, delegate_memory.position
"""


def read_uses(program: StoredProgram) -> list[Row]:
    """Return the rows of `delegate_memory`, in the order in which delegates are loaded and run."""
    has_delegates = any(call.backend is not None for call in program.calls)
    return program.rows(_USES, "delegate") if has_delegates else []


def delegate_parts(uses: Sequence[Row]) -> Iterator[RamPartRow]:
    """Yield the parts that exist while the program runs."""
    running = (use for use in uses if use.lifetime != ram.WHILE_LOADING)
    for own in grouped(((use.backend, use.kind, use.basis), use) for use in running).values():
        first, sizes = own[0], [use.size_bytes for use in own]
        if first.basis == ram.UNKNOWN:
            yield _part(first, None)
        elif first.lifetime == ram.SHARED:
            yield _part(first, max(sizes))
        elif first.lifetime == ram.GROWING:
            peak = _peak_of_growth(sizes)
            old = f", and the smaller one of {peak - max(sizes):,} bytes that it replaces"
            yield _part(first, peak, old * (peak > max(sizes)))
        else:
            yield _part(first, sum(sizes))


def _peak_of_growth(sizes: Sequence[int]) -> int:
    block = peak = 0
    for size in sizes:
        if size > block:
            block, peak = size, block + size
    return peak


def loading_peak(uses: Sequence[Row], running_bytes: int) -> Iterator[RamPartRow]:
    """Yield by how much loading needs more than running does, if it does.

    `running_bytes` is the size of the parts that are not there before the first delegate loads.
    """
    kept, peak, cause = 0, 0, None
    for own in grouped((use.delegate_id, use) for use in uses).values():
        kept += sum(use.size_bytes or 0 for use in own if use.lifetime == ram.KEPT)
        for use in own:
            if use.lifetime == ram.WHILE_LOADING and kept + use.size_bytes > peak:
                peak, cause = kept + use.size_bytes, use
    if cause is not None and peak > running_bytes:
        more = ", so the load needs this much more than a call"
        yield _part(cause, peak - running_bytes, more)


def _part(use: Row, size: int | None, more: str = "") -> RamPartRow:
    title = backend_named(use.backend).title or use.backend
    return RamPartRow(f"{title} {use.kind}", use.kind, size, use.basis, use.reason + more)
