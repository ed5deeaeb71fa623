"""A division of a run's calls into turns, and the part of it that names and logged values give."""

from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

from msgspec import Struct, field

from etdb.ingest.link.runs.phases.steps import DecoderCalls


class Turn(Struct):
    """One prompt and its reply."""

    prefill_calls: int
    decode_calls: int
    prompt_tokens: int | None = None
    is_warmup: bool = False
    #: Whether it follows the previous turn in the cache, or starts at 0. None if that is not known.
    continues: bool | None = None
    #: Its times, as columns of `generation`.
    times: dict[str, float | None] = field(default_factory=dict)

    @property
    def calls(self) -> int:
        return self.prefill_calls + self.decode_calls


class Division(Struct):
    basis: str
    turns: list[Turn]
    notes: list[str] = field(default_factory=list)


class MisfitError(Exception):
    """What was stated about the run's prompts cannot be true of its calls. The message says why."""


def chunks(tokens: int, chunk_tokens: int) -> int:
    return -(-tokens // chunk_tokens)


def known_prefills(steps: DecoderCalls) -> list[bool] | None:
    """Return whether each call is a prefill, if the methods' names or the logged tokens say."""
    if steps.by_name or not steps.logged or max(steps.logged.counts) == 1:
        return steps.by_name
    restarts = set(known_restarts(steps))
    return [count > 1 or index in restarts for index, count in enumerate(steps.logged.counts)]


def known_restarts(steps: DecoderCalls) -> list[int]:
    """Return the calls that the logged positions show to start over. The first always does."""
    positions = (steps.logged and steps.logged.positions) or []
    return [0, *(index for index, (a, b) in enumerate(pairwise(positions), 1) if b <= a)]


def known_starts(steps: DecoderCalls) -> list[int] | None:
    """Return the first call of each turn, if names or logged values show which they are."""
    prefills = known_prefills(steps)
    if prefills is None:
        return known_restarts(steps) if steps.logged and steps.logged.positions else None
    after_decode = (i for i, (before, now) in enumerate(pairwise(prefills), 1) if now > before)
    return sorted({*known_restarts(steps), *after_decode})


def leading_prefills(prefills: Sequence[bool]) -> int:
    return next((len(list(same)) * value for value, same in groupby(prefills)), 0)


def known_prefill_calls(steps: DecoderCalls, start: int, tokens: int) -> int | None:
    """Return the calls that a prompt took, if names or logged values say. They must allow it."""
    if steps.logged:
        totals = list(accumulate(steps.logged.counts[start : start + tokens]))
        if tokens not in totals or (start + totals.index(tokens)) in _amid_prefill(steps):
            raise MisfitError(f"the logged values show no prompt of that length ({tokens:,})")
        return totals.index(tokens) + 1
    if steps.by_name is None:
        return None
    calls, chunk = leading_prefills(steps.by_name[start:]), steps.chunk_tokens
    if not chunks(tokens, chunk or tokens) <= calls <= tokens:
        raise MisfitError(
            f"a prompt of that length ({tokens:,}) cannot take {calls:,} prefill calls"
        )
    return calls


def _amid_prefill(steps: DecoderCalls) -> set[int]:
    """Return the calls that the logged values show to be followed by another chunk."""
    assert steps.logged
    restarts = set(known_restarts(steps))
    return {i - 1 for i, count in enumerate(steps.logged.counts) if count > 1 and i not in restarts}


def mark_warmup(division: Division) -> None:
    """Take the first half for a warm-up pass. The caller knows that the second half repeats it."""
    half = len(division.turns) // 2
    for turn in division.turns[:half]:
        turn.is_warmup = True
    division.turns[half].continues = False
    division.notes.append("the same calls were made twice, so the first pass counts as a warm-up")


def repeats_once(steps: DecoderCalls, turns: Sequence[Turn]) -> bool:
    """Return whether the second half of the turns makes the same calls as the first, afresh."""
    shapes = [(turn.prefill_calls, turn.decode_calls, turn.prompt_tokens) for turn in turns]
    half = len(turns) // 2
    has_positions = steps.logged and steps.logged.positions
    is_afresh = not has_positions or len(steps) // 2 in known_restarts(steps)
    return shapes[:half] == shapes[half:] and is_afresh
