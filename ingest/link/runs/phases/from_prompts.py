"""Divide a run by the lengths of its prompts, which the user gave."""

from collections.abc import Sequence
from itertools import cycle, pairwise

from etdb.ingest.link.runs.phases import slowness
from etdb.ingest.link.runs.phases.steps import Steps
from etdb.ingest.link.runs.phases.turns import (
    Division,
    MisfitError,
    Turn,
    chunks,
    known_prefill_calls,
    known_prefills,
    known_starts,
    mark_warmup,
    repeats_once,
)
from etdb.ingest.records.phases import FROM_PROMPT_TOKENS, INFERRED
from etdb.text.numbers import counted

#: A call of this many tokens takes longer than a decode step on any hardware.
_LONG_PROMPT = 32
_AS_SLOW = 1.25


def divide_by_prompts(steps: Steps, prompts: Sequence[int]) -> Division:
    """Return a turn for each prompt, and more if they were repeated. Raises `MisfitError`."""
    division = Division(FROM_PROMPT_TOKENS, [])
    if len(prompts) > 1 and steps.chunk_tokens == 1 and known_prefills(steps) is None:
        raise MisfitError(
            "each call takes one token, so only the runner's log can say where a turn begins"
        )
    starts = known_starts(steps) or _timed_starts(steps, prompts, division)
    if len(starts) % len(prompts):
        raise MisfitError(f"the dump holds {counted(len(starts), 'prompt')}")
    for (start, end), tokens in zip(pairwise([*starts, len(steps)]), cycle(prompts)):
        calls = known_prefill_calls(steps, start, tokens)
        calls = calls or _likely_prefill_calls(steps, start, end, tokens, division)
        if calls > end - start:
            raise MisfitError(
                f"a prompt of {counted(tokens, 'token')} takes {counted(calls, 'call')}, and the "
                f"dump has only {end - start:,} for it"
            )
        is_later_turn = len(division.turns) % len(prompts) > 0
        division.turns.append(Turn(calls, end - start - calls, tokens, continues=is_later_turn))
    if len(starts) == 2 * len(prompts) and repeats_once(steps, division.turns):
        mark_warmup(division)
    else:
        for turn in division.turns[len(prompts) :: len(prompts)]:
            turn.continues = None
    if known_starts(steps) is None and steps.chunk_tokens != 1 and not steps.recomputes:
        division.notes += _doubts(steps, starts, division.turns)
    return division


def _timed_starts(steps: Steps, prompts: Sequence[int], division: Division) -> list[int]:
    """Return the first call of each turn, going by the times."""
    can_show = steps.chunk_tokens != 1 and prompts[0] > 1
    passes = slowness.count_passes(steps.slowness) if can_show else 1
    # What every pass shows is no accident.
    shared = steps.slowness.reshape(passes, -1).min(axis=0)
    later: list[int] | None = []
    if len(prompts) > 1:
        first_reply = chunks(prompts[0], steps.chunk_tokens or prompts[0])
        later = slowness.clearest_rises(shared, first_reply, len(prompts) - 1)
        division.basis = INFERRED
        division.notes.append("where each later turn begins is read from the times")
    if later is None:
        raise MisfitError(
            "the times do not show where each turn begins; the runner's log would say"
        )
    return [number * len(shared) + start for number in range(passes) for start in (0, *later)]


def _likely_prefill_calls(
    steps: Steps, start: int, end: int, tokens: int, division: Division
) -> int:
    """Return the calls in which ExecuTorch's runner would give a prompt, or that the times show."""
    if steps.chunk_tokens or tokens == 1:
        return chunks(tokens, steps.chunk_tokens or 1)
    may_be_singly = tokens <= end - start
    is_singly = may_be_singly and steps.slowness[start] < slowness.SLOW
    calls = tokens if is_singly else min(tokens, slowness.slow_calls(steps.slowness[:end], start))
    if may_be_singly or calls > 1:
        division.basis = INFERRED
        division.notes.append("without the .pte, only the times say how many calls a prompt took")
    return calls


def _doubts(steps: Steps, starts: Sequence[int], turns: Sequence[Turn]) -> list[str]:
    """Return notes on where the times speak against the division."""
    notes = []
    prefills = set()
    for start, turn in zip(starts, turns, strict=True):
        prefills |= set(range(start, start + turn.prefill_calls))
        is_long = (turn.prompt_tokens or 0) >= _LONG_PROMPT * turn.prefill_calls
        if is_long and turn.decode_calls and steps.slowness[start] < _AS_SLOW:
            notes.append(
                "the prefill was no slower than a decode step, so the prompt may have been given "
                "a token at a time; the runner's log would say"
            )
    after = {call + 1 for call in prefills if call + 1 < len(steps)}
    slow = {call for call in after if steps.slowness[call] >= slowness.SUDDEN}
    if others := sorted(slow.union(slowness.sudden_rises(steps.slowness)) - prefills):
        notes.append(
            f"iteration {others[0]:,} counts as decode, but is as slow as a prefill; if there were "
            "more prompts, give --prompt-tokens the length of each"
        )
    return notes
