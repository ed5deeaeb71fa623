"""Divide a run of which nothing is stated: by its methods' names, logged values or times."""

from itertools import pairwise

from etdb.ingest.link.runs.phases import METHOD_PHASES, slowness
from etdb.ingest.link.runs.phases.steps import DecoderCalls
from etdb.ingest.link.runs.phases.turns import (
    Division,
    Turn,
    known_prefills,
    known_starts,
    leading_prefills,
    mark_warmup,
    repeats_once,
)
from etdb.ingest.records.phases import FROM_INPUTS, FROM_METHOD_NAME, INFERRED

#: With fewer, there is no usual time to compare the first call's with.
_MIN_CALLS = 4
_NO_LENGTH = "the prompt's length, and so the positions, are not known without --prompt-tokens"


def divide_by_marks(steps: DecoderCalls) -> Division | None:
    """Divide the run by its methods' names or its logged values, if they tell the phases apart."""
    prefills, starts = known_prefills(steps), known_starts(steps)
    if prefills is None or starts is None:
        return None
    logged = steps.logged
    if logged and not logged.positions and not steps.by_name and len(steps) > 1 and all(prefills):
        return None  # One input, run again and again.
    division = Division(FROM_METHOD_NAME if steps.by_name else FROM_INPUTS, [])
    for start, end in pairwise([*starts, len(steps)]):
        calls = leading_prefills(prefills[start:end])
        counts = logged.counts[start : start + calls] if logged else []
        division.turns.append(Turn(calls, end - start - calls, sum(counts) or None))
        if counts and counts[-1] == steps.chunk_tokens and calls < end - start:
            division.notes.append(
                "the prompt ends with a full chunk, so a last chunk of one token would count as "
                "decode; --prompt-tokens would say"
            )
    if not logged:
        division.notes.append(_NO_LENGTH)
    return _completed(steps, division)


def divide_decode_alone(steps: DecoderCalls) -> Division | None:
    """Return one turn without a prefill, if the run only called a method named for decode."""
    if not all(step.iteration.method_name in METHOD_PHASES for step in steps.all):
        return None
    note = "only the decode method ran; if it also took a prompt, --prompt-tokens says how long"
    return Division(FROM_METHOD_NAME, [Turn(0, len(steps))], [note])


def divide_by_times(steps: DecoderCalls) -> Division | None:
    """Divide the run where calls are clearly slower than the rest, if the first one is."""
    if len(steps) < _MIN_CALLS or steps.chunk_tokens == 1 or steps.recomputes:
        return None
    ratios = steps.slowness
    if ratios[0] < slowness.SLOW or not steps.times_instructions:
        return None
    passes = slowness.count_passes(ratios)
    shared = ratios.reshape(passes, -1).min(axis=0)
    own = sorted({0, *slowness.sudden_rises(shared)})
    starts = [number * len(shared) + start for number in range(passes) for start in own]
    division = Division(INFERRED, [], [_NO_LENGTH])
    for start, end in pairwise([*starts, len(steps)]):
        calls = slowness.slow_calls(ratios[:end], start)
        division.turns.append(Turn(calls, end - start - calls))
    return _completed(steps, division)


def _completed(steps: DecoderCalls, division: Division) -> Division:
    first = division.turns[0]
    first.continues = False if first.prefill_calls else None
    if repeats_once(steps, division.turns):
        mark_warmup(division)
    return division
