"""Interpret a runner's reports, and fit them to the calls of a dump.

A runner counts as generated the tokens after the first, which the prefill gives: one for each
decode call. It prints no report for a warm-up pass.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import fields, replace

from etdb.ingest.link.runs.phases import slowness
from etdb.ingest.link.runs.phases.stated import stated_prompts
from etdb.ingest.link.runs.phases.steps import DecoderCalls
from etdb.ingest.link.runs.phases.turns import (
    Division,
    MisfitError,
    Turn,
    chunks,
    known_prefill_calls,
    known_prefills,
    known_starts,
)
from etdb.ingest.records.phases import FROM_LOG, Report
from etdb.store import schema as s
from etdb.text.numbers import counted

#: Each stamp is cut to a whole millisecond, and the last token is sampled and printed unseen.
_STAMP_MS, _LAST_TOKEN_MS, _DRIFT = 2.0, 8.0, 0.002
#: The runner's prefill also takes in tokenizing the prompt.
_TOKENIZING_MS, _TOKENIZING_SHARE = 50.0, 0.25


class LogFit(NamedTuple):
    division: Division
    #: How far the log's times are from the dump's. None if they are not those of one execution.
    error_ms: float | None


def read_reports(connection: sa.Connection, run_id: int) -> list[Report]:
    r = s.runner_report.c
    query = sa.select(*(r[field.name] for field in fields(Report))).join(s.artifact)
    query = query.where(s.artifact.c.run_id == run_id).order_by(r.position)
    return [Report(*row) for row in connection.execute(query)]


def reported_turns(reports: Sequence[Report]) -> list[Turn]:
    """Return a turn for each report, with its own times and no prefill calls yet."""
    turns = []
    previous = None
    for report in reports:
        load = (report.loaded_at_ms, report.load_ms)
        if previous and load != (previous.loaded_at_ms, previous.load_ms):
            previous = None  # Another runner.
        continues = _continues(previous, report)
        times = {
            "load_ms": None if previous else report.load_ms,
            "first_token_ms": report.first_token_ms,
            "prefill_ms": report.prefill_ms,
            "decode_ms": report.decode_ms,
            "sampling_ms": _own_sampling_ms(previous, report, continues),
        }
        turns.append(
            Turn(0, report.generated_tokens, report.prompt_tokens, False, continues, times)
        )
        previous = report
    return turns


def _continues(previous: Report | None, report: Report) -> bool | None:
    """Return whether a generation kept the previous one's context, if its totals show that.

    Resetting a runner clears both its cache and its totals.
    """
    elapsed = (report.prefill_ms or 0) + (report.decode_ms or 0) + _STAMP_MS
    total = report.total_execution_ms or 0
    if previous is None:
        return False if total <= elapsed else None  # The log may begin in mid-conversation.
    added = total - (previous.total_execution_ms or 0)
    if total > elapsed:
        return True if 0 <= added <= elapsed else None
    sampled_less = (report.total_sampling_ms or 0) < (previous.total_sampling_ms or 0)
    return False if sampled_less or added < 0 or added < elapsed / 2 <= total else None


def _own_sampling_ms(
    previous: Report | None, report: Report, continues: bool | None
) -> float | None:
    total = report.total_sampling_ms
    if continues is False or not total:
        return total
    before = previous.total_sampling_ms if previous else None
    return total - before if before is not None and (continues or not before) else None


def fit_log(steps: DecoderCalls, reports: Sequence[Report]) -> LogFit:
    """Divide the dump as the log says. Raises `MisfitError` if its calls are not the log's."""
    reported = reported_turns(reports)
    by_counts = None
    for calls, is_usual in _prefill_choices(steps, reported):
        turns = [replace(t, prefill_calls=count) for t, count in zip(reported, calls, strict=True)]
        unreported = len(steps) - sum(turn.calls for turn in turns)
        if unreported < 0:
            continue
        error_ms = _time_error(steps, unreported, turns)
        warmup = _warmup(steps, unreported, turns, error_ms is not None)
        if warmup is not None:
            fit = LogFit(Division(FROM_LOG, [*warmup, *turns]), error_ms)
            if error_ms is not None:
                return fit
            by_counts = by_counts or (fit if is_usual else None)
    if by_counts is None:
        prompt = counted(sum(report.prompt_tokens for report in reports), "prompt token")
        decode = counted(sum(report.generated_tokens for report in reports), "decode call")
        raise MisfitError(
            f"the log has {prompt} and {decode} in {counted(len(reports), 'generation')}, and "
            f"the dump's {counted(len(steps), 'call')} cannot be those"
        )
    if stated_prompts(steps.run) not in ([], [report.prompt_tokens for report in reports]):
        raise MisfitError("its times are not the dump's, nor its prompts those that were given")
    return by_counts


def _prefill_choices(
    steps: DecoderCalls, turns: Sequence[Turn]
) -> Iterator[tuple[list[int], bool]]:
    """Yield the calls that the prompts may have taken, and whether the runner would do it so."""
    if steps.logged or steps.by_name:
        yield from ((calls, True) for calls in _known_choices(steps, turns))
        return
    prompts = [turn.prompt_tokens or 0 for turn in turns]
    longest = max(*prompts, 1)

    def split(size: int) -> list[int]:
        return [chunks(tokens, size) for tokens in prompts]

    def spare_calls(repeated: int, size: int) -> int:
        calls = [count + turn.decode_calls for count, turn in zip(split(size), turns, strict=True)]
        return len(steps) - sum(calls) - sum(calls[:repeated])

    limit = steps.chunk_tokens
    yield split(limit or longest), True
    yield split(1), limit is None and steps.slowness[0] < slowness.SLOW
    # The chunk size that accounts for all the calls: with no warm-up, or after either kind.
    sizes = range(1, min(limit or longest, longest) + 1)
    for repeated in (0, 1, len(turns)):
        index = bisect_left(sizes, 0, key=partial(spare_calls, repeated))
        if index < len(sizes):
            yield split(sizes[index]), False


def _known_choices(steps: DecoderCalls, turns: Sequence[Turn]) -> Iterator[list[int]]:
    """Yield the prompts' calls as names or logged values give them, wherever the log may begin."""
    starts, prefills = known_starts(steps) or [0], known_prefills(steps) or []
    for start in dict.fromkeys([0, *starts[1:2], len(steps) // 2]):
        calls = []
        try:
            for turn in turns:
                calls.append(known_prefill_calls(steps, start, turn.prompt_tokens or 0) or 0)
                reply, start = start + calls[-1], start + calls[-1] + turn.decode_calls
                if any(prefills[reply:start]):
                    raise MisfitError
        except MisfitError:
            continue
        if start == len(steps):
            yield calls


def _warmup(
    steps: DecoderCalls, calls: int, turns: Sequence[Turn], is_timed: bool
) -> list[Turn] | None:
    """Return the turns of the first `calls` calls, which the log omits, if they are a warm-up."""
    if not calls:
        return []
    starts = known_starts(steps)
    is_marked = calls in starts if starts else steps.slowness[calls] >= slowness.SLOW
    is_marked = is_marked and (bool(starts) or steps.chunk_tokens != 1)
    for repeated in (turns[:1], turns):
        if calls == sum(turn.calls for turn in repeated) and (is_marked or is_timed):
            return [replace(turn, is_warmup=True, times={}) for turn in repeated]
    # Its reply may have ended sooner or later than the reported one.
    earlier = [at for at in starts or slowness.sudden_rises(steps.slowness) if 0 < at < calls]
    prefill_calls = turns[0].prefill_calls
    if is_marked and is_timed and not earlier and prefill_calls <= calls:
        return [Turn(prefill_calls, calls - prefill_calls, is_warmup=True, continues=False)]
    return None


def _time_error(steps: DecoderCalls, start: int, turns: Sequence[Turn]) -> float | None:
    """Return how far the turns' times are from those of the calls from `start` on, if not far."""
    if steps.bounds_ms is None:
        return None
    began, ended = steps.bounds_ms
    error = 0.0
    for turn in turns:
        prefill_ms, decode_ms = turn.times["prefill_ms"], turn.times["decode_ms"]
        if prefill_ms is None or decode_ms is None or not turn.prefill_calls:
            return None
        prefilled = ended[start + turn.prefill_calls - 1]
        tokenizing = prefill_ms - (prefilled - began[start])
        excess = decode_ms - (ended[start + turn.calls - 1] - prefilled)
        if not -_STAMP_MS <= tokenizing <= _TOKENIZING_MS + _TOKENIZING_SHARE * prefill_ms:
            return None
        if abs(excess) > _LAST_TOKEN_MS + _DRIFT * decode_ms:
            return None
        error += abs(excess) + abs(tokenizing)
        start += turn.calls
    return float(error)
