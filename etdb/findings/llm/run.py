"""Advice from an LLM's run: growth along the context, and time that the model does not take."""

from collections.abc import Iterator

from etdb.findings.finding import Finding, details
from etdb.findings.llm.facts import Advice, LlmFacts
from etdb.findings.time import slowest_line
from etdb.output.cells import Cells
from etdb.queries.llm.growth import DRIFTS, GROWS
from etdb.queries.llm.headline import PER_POSITIONS, in_model_pct
from etdb.text.numbers import whole_percent
from etdb.timing.phases import DECODE

#: Growth is reported if it adds this much to a step within the context, or else within the run.
_GROWTH_PCT = 10
#: Time outside the model is reported from this share of decode on.
_OUTSIDE_PCT = 15


def decode_growth(facts: LlmFacts) -> Iterator[Advice]:
    """Report decode slowing down. The amount is what a step gains in `PER_POSITIONS` positions."""
    decode = facts.phase(DECODE)
    if decode is None or decode["_growth"] is None:
        return
    growth, (verdict, *evidence) = decode["_growth"]
    if growth.verdict not in (GROWS, DRIFTS):
        return
    steps, line, exporter = growth.steps, growth.line, facts.exporter
    module, reach, fix = None, steps.span, []
    if growth.verdict == GROWS:
        module = growth.layers[0].name if growth.layers[0].is_module else None
        reach = max([reach, *(cache.context_length or 0 for cache in facts.caches)])
        fix = ["Shorten the prompt and the history."]
        if exporter.window and not any(cache.window_layers for cache in facts.caches):
            fix = [
                f"Shorten the prompt and the history, or bound attention with {exporter.name}'s "
                f"{exporter.window}, which changes the replies."
            ]
    if 100 * line.slope * reach < _GROWTH_PCT * steps.median:
        return
    by = "module" if growth.verdict == GROWS else "position"
    finding = Finding(
        "decode_growth",
        " ".join([verdict, *fix, *evidence]),
        steps.method,
        module,
        module and slowest_line(facts.overview, {**decode, "method": steps.method}, module),
        amount=PER_POSITIONS * line.slope,
        unit=f"{steps.unit} in {PER_POSITIONS} positions",
        details=details("llm", decode["_run"], "--by", by),
        phase=DECODE,
    )
    yield Advice(finding, 100 * line.slope * steps.span / steps.median, is_trade_off=True)


def outside_the_model(facts: LlmFacts) -> Iterator[Advice]:
    """Report a runner that spends much of decode on sampling, or on anything else but the model."""
    decode = facts.phase(DECODE)
    if decode is None or not decode["time_ms"]:
        return
    sampling = min(100, 100 * (decode["sampling_ms"] or 0) / decode["time_ms"])
    if sampling >= _OUTSIDE_PCT:
        words = (
            f"Sampling takes {whole_percent(sampling)} of decode, by the runner's clock. A "
            "temperature of 0 takes the best token, and skips the softmax over the vocabulary."
        )
        yield _outside(decode, words, sampling)
    elif (inside := in_model_pct(decode)) is not None and 100 - inside >= _OUTSIDE_PCT:
        words = (
            f"By the runner's clock, {whole_percent(100 - inside)} of decode is outside the model. "
            "Look at what the application does with each token, such as printing it."
        )
        yield _outside(decode, words, 100 - inside)


def _outside(decode: Cells, words: str, share: float) -> Advice:
    more = details("llm", decode["_run"])
    finding = Finding("outside_model", words, amount=share, unit="%", details=more, phase=DECODE)
    return Advice(finding, share)
