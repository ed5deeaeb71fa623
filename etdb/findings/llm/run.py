"""Advice from an LLM's run: growth along the context, and time that the model does not take."""

from collections.abc import Iterator

from etdb.findings.finding import Finding, Stake, details
from etdb.findings.llm.facts import LlmFacts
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


def decode_growth(facts: LlmFacts) -> Iterator[Finding]:
    """Report decode slowing down. The amount is what a step gains in `PER_POSITIONS` positions."""
    decode = facts.phase(DECODE)
    if decode is None or decode["_growth"] is None:
        return
    growth, (verdict, *evidence) = decode["_growth"]
    if growth.verdict not in (GROWS, DRIFTS):
        return
    steps, line, exporter = growth.steps, growth.line, facts.exporter
    module, reach, fix = None, steps.span, None
    if growth.verdict == GROWS:
        module = growth.layers[0].name if growth.layers[0].is_module else None
        reach = max([reach, *(cache.context_length or 0 for cache in facts.caches)])
        fix = "Shorten the prompt and the history that `generate` is given"
        if exporter.window and not any(cache.window_layers for cache in facts.caches):
            fix += (
                f", or bound attention with {exporter.name}'s `{exporter.window}`, which changes "
                "the replies"
            )
        fix += "."
    if 100 * line.slope * reach < _GROWTH_PCT * steps.median:
        return
    by = "module" if growth.verdict == GROWS else "position"
    # A step gains nothing at the first position, so on average half of what it does at the last.
    share = min(100.0, 100 * line.slope * steps.span / 2 / steps.median)
    yield Finding(
        "decode_growth",
        f"{' '.join([verdict, *evidence])} That growth is {whole_percent(share)} of decode.",
        steps.method,
        module,
        module and slowest_line(facts.overview, {**decode, "method": steps.method}, module),
        amount=PER_POSITIONS * line.slope,
        unit=f"{steps.unit} in {PER_POSITIONS} positions",
        details=details("llm", decode["_run"], "--by", by),
        phase=DECODE,
        fix=fix,
        share_pct=share,
        stake=Stake.COST if fix else Stake.FACT,
        summary=None if fix else "later decode steps are slower, perhaps from heat",
    )


def outside_the_model(facts: LlmFacts) -> Iterator[Finding]:
    """Report a runner that spends much of decode on sampling, or on anything else but the model."""
    decode = facts.phase(DECODE)
    if decode is None or not decode["time_ms"]:
        return
    sampling = min(100, 100 * (decode["sampling_ms"] or 0) / decode["time_ms"])
    if sampling >= _OUTSIDE_PCT:
        words = f"Sampling takes {whole_percent(sampling)} of decode, by the runner's clock."
        fix = (
            "Set `temperature` to 0 in the runner's `GenerationConfig`. It then takes the best "
            "token, and skips the softmax over the vocabulary."
        )
        yield _outside(decode, words, fix, sampling)
    elif (inside := in_model_pct(decode)) is not None and (share := 100 - inside) >= _OUTSIDE_PCT:
        words = f"By the runner's clock, {whole_percent(share)} of decode is outside the model."
        fix = (
            "Move the work for each token, such as printing or drawing it, out of `generate`'s "
            "`token_callback` and onto another thread."
        )
        yield _outside(decode, words, fix, share)


def _outside(decode: Cells, words: str, fix: str, share: float) -> Finding:
    figures: Cells = {"amount": share, "unit": "%", "share_pct": share}
    more = details("llm", decode["_run"])
    return Finding("outside_model", words, **figures, details=more, phase=DECODE, fix=fix)
