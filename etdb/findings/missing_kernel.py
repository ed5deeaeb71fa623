"""The findings on kernels that none of ExecuTorch's libraries has."""

from collections.abc import Iterator, Sequence

from etdb.errors import NoDataError
from etdb.findings.finding import Finding, Stake, details, layer
from etdb.overview import Overview
from etdb.queries.needs.headline import release_of
from etdb.queries.needs.requirements import KERNEL, having, methods_that_ran, names_of, read_needs
from etdb.store import names
from etdb.store.rows import Row, grouped
from etdb.text.numbers import counted
from etdb.text.words import joined
from etdb.values import libraries
from etdb.values.libraries.remedies import fix_for


def missing_kernel(overview: Overview) -> Iterator[Finding]:
    """Report each of PyTorch's operators that has no kernel, unless a stored run had one for it.

    A custom operator is no mistake, and so is only a fact.
    """
    model, _ = names.find(overview.connection, overview.model)
    try:
        needs = [row for row in read_needs(overview.connection, model, None) if row.kind == KERNEL]
    except NoDataError:
        return
    ran = methods_that_ran(overview.connection, model)
    missing = [row for row in having(needs, libraries.MISSING) if row.method not in ran]
    for rows in grouped((row.name, row) for row in missing).values():
        yield _finding(overview, rows)
    if others := names_of([row for row in needs if not row.library and row not in missing]):
        yield Finding(
            "custom_kernel",
            f"The application must supply {names.listed(others)}, which no library of "
            f"{release_of(needs)} has.",
            amount=len(others),
            unit="kernels",
            details=details("needs", overview.model),
            stake=Stake.FACT,
            summary=f"{counted(len(others), 'kernel')} from outside ExecuTorch",
        )


def _finding(overview: Overview, rows: Sequence[Row]) -> Finding:
    first, calls = rows[0], sum(row.calls for row in rows)
    methods = [row.method for row in rows]
    if first.module is None:
        callers = "Load the ETRecord to see which layer calls it."
    else:
        callers = f"It is called by {layer(first.module)}"
        callers += "." if calls == 1 else f", in the first of {calls:,} calls."
    return Finding(
        "missing_kernel",
        f"No library of {release_of(rows)} has the kernel {first.name}, so {joined(methods)} will "
        f"not load unless the application supplies it. {callers}",
        methods[0] if len(methods) == 1 else None,
        first.module,
        first.source,
        amount=calls,
        unit="calls",
        details=details("needs", overview.model),
        fix=fix_for(first.name),
        stake=Stake.DOES_NOT_RUN,
    )
