"""Findings about an LLM: its rates, and what to change in its export or its runner."""

from collections.abc import Iterator

from etdb.findings.finding import Finding, Stake, details
from etdb.findings.llm import export, run
from etdb.findings.llm.facts import LlmFacts
from etdb.overview import Overview

_RULES = (
    export.no_kv_cache,
    export.serial_prefill,
    export.plain_attention,
    export.float_linear_layers,
    export.full_logits,
    export.output_projection,
    run.decode_growth,
    run.outside_the_model,
)


def advice(overview: Overview) -> Iterator[Finding]:
    """Report what can be changed in the export or in the runner."""
    facts = LlmFacts(overview)
    for rule in _RULES if facts.is_llm else ():
        yield from rule(facts)


def rates(overview: Overview) -> Iterator[Finding]:
    """Report the tokens a second of each phase. The amount is decode's."""
    facts = LlmFacts(overview)
    table = overview.llm().with_kinds
    if table is not None and (first := facts.phases[0])["tokens_per_s"] is not None:
        headline = table.attrs["headline"]
        yield Finding(
            "token_rate",
            f"{headline} {table.attrs['lines'][0]}",
            first["method"],
            amount=first["tokens_per_s"],
            unit="tokens/s",
            details=details("llm", first["_run"]),
            phase=first["phase"],
            stake=Stake.FACT,
            summary=headline[0].lower() + headline[1:].rstrip("."),
        )
