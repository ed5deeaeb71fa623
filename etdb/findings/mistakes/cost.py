"""Weigh some of a method's instructions: by their time if that is known, or by their results."""

from collections.abc import Sequence
from typing import NamedTuple

from etdb.findings.finding import details, phase_options, timed_label
from etdb.findings.mistakes.facts import ExportedMethod, TimeShare, peak_bytes
from etdb.store.rows import Row
from etdb.text.numbers import whole_percent

#: Instructions that write fewer bytes are a trifle, whatever their share.
_LEAST_BYTES = 64 << 10
_LEAST_TIME_PCT, _LEAST_MEMORY_PCT = 5, 25


class InstructionCost(NamedTuple):
    #: Such as "take 40% of the time of forward".
    words: str
    share_pct: float
    details: str
    phase: str | None = None


def notable_cost(
    method: ExportedMethod, instructions: Sequence[Row], results: Sequence[Row]
) -> InstructionCost | None:
    """Return what the instructions and the tensors that they write cost, unless it is a trifle."""
    if sum(tensor.size_bytes or 0 for tensor in results) < _LEAST_BYTES:
        return None
    if (timed := method.time_share(instructions)) and timed.share_pct >= _LEAST_TIME_PCT:
        return time_cost(method, timed)
    size = peak_bytes((tensor, tensor.size_bytes) for tensor in results if tensor.size_bytes)
    share = min(100.0, 100 * size / max(method.planned_bytes, 1))
    if size < _LEAST_BYTES or share < _LEAST_MEMORY_PCT:
        return None
    words = f"take {size:,} bytes at once, {whole_percent(share)} of its planned memory"
    return InstructionCost(words, share, details("memory", method.overview.model, "--by", "tensor"))


def time_cost(method: ExportedMethod, timed: TimeShare) -> InstructionCost:
    overview, whole = method.overview, timed.whole
    share = "an estimated " * overview.is_estimated + whole_percent(timed.share_pct)
    more = details("latency", overview.name, "--by", "instruction", *phase_options(whole))
    words = f"take {share} of the time of {timed_label(whole)}"
    return InstructionCost(words, timed.share_pct, more, whole.get("phase"))
