"""The line of facts above the findings, and what the loaded files leave unchecked."""

from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath

import sqlalchemy as sa

from etdb.findings import quantization
from etdb.findings.actions import shown_source
from etdb.findings.finding import Finding, Stake, timed_label
from etdb.findings.time import median_of, slowest_methods
from etdb.overview import Overview
from etdb.queries.catalog.builds import read_build
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.text.arguments import option
from etdb.text.numbers import quantity, whole_percent

#: The facts that the summary gives with their source line.
_WITH_LINE = ("slowest_layer", "slow_instance")
#: A method is left out if it takes less than this share of the slowest one's time.
_LEAST_PCT = 5


def describe(overview: Overview, found: Sequence[Finding]) -> tuple[str, list[str]]:
    """Return the summary, and for each thing that was not checked, what would let it be.

    The facts are given in the order of `found`.
    """
    build = read_build(overview.connection, overview.model_id)
    has_rates = any(finding.kind == "token_rate" for finding in found)
    facts = [*(() if has_rates else _times(overview)), *filter(None, map(_fact, found))]
    if build.delegated_pct:
        facts.append(f"{whole_percent(build.delegated_pct)} of operators delegated")
    return "; ".join(dict.fromkeys(facts)), list(_unchecked(overview, build))


def facts_by_kind(found: Sequence[Finding]) -> list[tuple[str, str]]:
    """Return each finding's part of the summary, after its kind."""
    return [(finding.kind, fact) for finding in found if (fact := _fact(finding))]


def _times(overview: Overview) -> Iterator[str]:
    methods = slowest_methods(overview)
    for whole in methods:
        figure = median_of(whole)
        if 100 * (figure["amount"] or 0) > _LEAST_PCT * (median_of(methods[0])["amount"] or 0):
            basis = "a median of " if whole["count"] > 1 else ""
            basis = "an estimated " if overview.is_estimated else basis
            once = " in its only call" * (not basis)
            # No one median describes two kinds of iteration.
            kinds = [kind.median for kind in whole["_populations"] or ()] or [figure["amount"]]
            times = " or ".join(quantity(time, figure["unit"]) for time in kinds)
            yield f"{timed_label(whole)} takes {basis}{times}{once}"


def _fact(finding: Finding) -> str | None:
    source = finding.stake is Stake.FACT and finding.kind in _WITH_LINE and finding.source
    if finding.summary and source and shown_source(source):
        return f"{finding.summary} at {PureWindowsPath(source).name}"
    return finding.summary


def _unchecked(overview: Overview, build: Row) -> Iterator[str]:
    if overview.latency("method").missing:
        yield "the time of each layer: load an ETDump, or record one with `etdb run`"
    graphs = sa.select(s.stage.c.id).join(s.method).where(s.method.c.model_id == overview.model_id)
    if overview.connection.scalar(graphs.limit(1)) is None:
        yield "the layers, and mistakes that only the graph shows: load the ETRecord"
    if build.loaded_bytes is None:
        yield "the size, the RAM and the kernels: load the .pte"
    elif build.missing_weights:
        yield "the weights that are outside the program: load the .ptd"
    if overview.accuracy().missing:
        yield (
            "the outputs: record them with `etdb run --intermediates`, or load an ETDump with "
            "logged values and its debug buffer"
        )
    if quantization.is_quantized(overview) and quantization.saved_harm(overview).missing:
        yield (
            "the error that quantization adds: run `etdb quantization` with real data in "
            f"`{option('inputs', flag='--input')}`, and `{option('save', True)}`"
        )
