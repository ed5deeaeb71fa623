"""Advice from an LLM's run: growth along the context, and time that the model does not take."""

from collections.abc import Iterator

from etdb.findings.finding import Finding, Stake, details
from etdb.findings.llm.facts import LlmFacts
from etdb.findings.time import slowest_line
from etdb.output.cells import Cells
from etdb.queries.llm.growth import DRIFTS, GROWS
from etdb.queries.llm.headline import PER_POSITIONS, in_model_pct
from etdb.store.constant_methods import constant_integer, is_from_llm_exporter
from etdb.text.numbers import whole_percent
from etdb.timing.phases import DECODE

#: Growth is reported if it adds this much to a step within the context, or else within the run.
_GROWTH_PCT = 10
#: Time outside the model is reported from this share of decode on.
_OUTSIDE_PCT = 15
#: The window to suggest is this part of the context, if that is at least so many tokens. Each step
#: works on twice the window, however little of it is filled, so a wide one would not pay.
_WINDOWS_IN_CONTEXT, _LEAST_WINDOW = 8, 64


def decode_growth(facts: LlmFacts) -> Iterator[Finding]:
    """Report decode slowing down. The amount is what a step gains in `PER_POSITIONS` positions."""
    decode = facts.phase(DECODE)
    if decode is None or decode["_growth"] is None:
        return
    growth, (verdict, *evidence) = decode["_growth"]
    if growth.verdict not in (GROWS, DRIFTS):
        return
    steps, line = growth.steps, growth.line
    module, reach, fix = None, steps.span, None
    if growth.verdict == GROWS:
        module = growth.layers[0].name if growth.layers[0].is_module else None
        reach = max([reach, *(cache.context_length or 0 for cache in facts.caches)])
        fix = "Give `generate` a shorter prompt and history, so that steps read less of the cache."
        if options := _window_options(facts):
            fix += (
                f" To stop the growth, bound attention with export_llama's `{options}`, which "
                "changes the replies."
            )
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


def _window_options(facts: LlmFacts) -> str | None:
    """Return the options that give every layer a sliding window, if the program can have one."""
    if not facts.caches or not is_from_llm_exporter(facts.constants):
        return None
    cache = facts.caches[0]
    window = (cache.context_length or 0) // _WINDOWS_IN_CONTEXT
    # The attention that reads an int8 cache takes no window's mask.
    if window < _LEAST_WINDOW or cache.window_layers or cache.scale_bytes:
        return None
    options = f'--local_global_attention "[{window}]"'
    # A longer call would overwrite entries that its own first tokens need.
    if (constant_integer(facts.constants, "get_max_seq_len") or 0) > window:
        options += f" --max_seq_length {window}"
    return options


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
