"""Findings about how recorded values differ from a reference."""

from collections.abc import Iterator

from etdb.accuracy.compare.results import AGREES
from etdb.accuracy.messages import describe_error
from etdb.findings.finding import Finding, details
from etdb.overview import Overview


def mismatch(overview: Overview) -> Iterator[Finding]:
    frame = overview.accuracy().frame
    if frame is None:
        return
    more, cause = details("accuracy", *overview.compared), overview.cause
    if cause is None:
        verdict = frame.attrs["headline"].removeprefix("No cause: ")
        if frame["verdict"].eq(AGREES).any():  # Otherwise a note says why nothing was compared.
            words = f"Against {overview.reference}, {verdict[0].lower()}{verdict[1:]}."
            yield Finding("accuracy", words, details=more)
        return
    node = cause.node.target
    where = f" in {node.module}" if node.module and node.module not in node.name else ""
    if cause.node.reference is None:
        words = f"The first NaN comes from {node.name}{where}."
    else:
        distance = describe_error(cause.output, frame["mode"][frame["cause"]].iloc[0])
        words = f"The numbers first part from {overview.reference} at {node.name}{where}: "
        words += f"{distance}; {cause.explanation}."
    yield Finding(
        "mismatch",
        words,
        module=node.module or None,
        source=node.source,
        code=node.code,
        amount=cause.output.error,
        unit=None if cause.output.error is None else "relative L2 error",
        details=more,
    )
