"""Divide a run by the lengths of its prompts, which the user gave."""

from collections.abc import Sequence
from itertools import cycle, pairwise

from etdb.ingest.link.runs.phases import slowness
from etdb.ingest.link.runs.phases.steps import DecoderCalls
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
_CALLS_BY_TIMES = "without the .pte, only the times say how many calls a prompt took"


def divide_by_prompts(steps: DecoderCalls, prompts: Sequence[int]) -> Division:
    """Return a turn for each prompt, and more if they were repeated. Raises `MisfitError`."""
    division = Division(FROM_PROMPT_TOKENS, [])
    if len(prompts) > 1 and steps.chunk_tokens == 1 and known_prefills(steps) is None:
        raise MisfitError(
            "each call takes one token, so only the runner's log can say where a turn begins"
        )
    starts = known_starts(steps) or _timed_starts(steps, prompts, division)
    if len(starts) % len(prompts):
        raise MisfitError(f"the dump holds {counted(len(starts), 'prompt')}")
    prompted = list(zip(pairwise([*starts, len(steps)]), cycle(prompts)))
    chunk = steps.chunk_tokens
    is_open = not (chunk or steps.logged or steps.by_name) and max(prompts) > 1
    if is_open and all(tokens <= end - start for (start, end), tokens in prompted):
        _rests_on_times(division, _CALLS_BY_TIMES)
        chunk = 1 if steps.slowness[starts].max() < slowness.SLOW else None
    for (start, end), tokens in prompted:
        calls = known_prefill_calls(steps, start, tokens) or (chunk and chunks(tokens, chunk))
        if not calls:
            calls = min(tokens, slowness.slow_calls(steps.slowness[:end], start))
            if calls > 1:
                _rests_on_times(division, _CALLS_BY_TIMES)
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
    if known_starts(steps) is None and chunk != 1 and not steps.recomputes:
        division.notes += _doubts(steps, starts, division.turns)
    return division


def _timed_starts(steps: DecoderCalls, prompts: Sequence[int], division: Division) -> list[int]:
    """Return the first call of each turn, going by the times."""
    can_show = steps.chunk_tokens != 1 and prompts[0] > 1
    passes = slowness.count_passes(steps.slowness) if can_show else 1
    # What every pass shows is no accident.
    shared = steps.slowness.reshape(passes, -1).min(axis=0)
    later: list[int] | None = []
    if len(prompts) > 1:
        first_reply = chunks(prompts[0], steps.chunk_tokens or prompts[0])
        later = slowness.clearest_rises(shared, first_reply, len(prompts) - 1)
        _rests_on_times(division, "where each later turn begins is read from the times")
    if later is None or (later and set(slowness.sudden_rises(shared)) - {0, *later}):
        raise MisfitError(
            "the times do not show where each turn begins; the runner's log would say"
        )
    return [number * len(shared) + start for number in range(passes) for start in (0, *later)]


def _rests_on_times(division: Division, note: str) -> None:
    division.basis = INFERRED
    division.notes.append(note)


def _doubts(steps: DecoderCalls, starts: Sequence[int], turns: Sequence[Turn]) -> list[str]:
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
