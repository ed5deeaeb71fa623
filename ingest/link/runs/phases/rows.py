"""Choose the best source of a run's phases, and write its generations and iterations."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import sqlalchemy as sa
from msgspec.structs import asdict, replace

from etdb.ingest.link.runs.logged import STATED
from etdb.ingest.link.runs.phases import from_calls
from etdb.ingest.link.runs.phases.from_log import fit_log, read_reports, reported_turns
from etdb.ingest.link.runs.phases.from_prompts import divide_by_prompts
from etdb.ingest.link.runs.phases.stated import stated_prompts
from etdb.ingest.link.runs.phases.steps import DecoderCalls
from etdb.ingest.link.runs.phases.turns import Division, MisfitError, Turn, chunks
from etdb.ingest.records.phases import FROM_LOG, FROM_PROMPT_TOKENS, FROM_RUN, PhasedCall
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.samples import Samples
from etdb.store.writer import Columns, Writer
from etdb.timing.phases import DECODE, OTHER_EXECUTION, PREFILL

#: The notes are stored, so they name the flag even for a caller in Python.
_UNDIVIDED = (
    "nothing says which calls are prefill and which decode; load the dump with --prompt-tokens, "
    "or with the runner's log"
)
_UNKNOWN_CONTEXT = "some positions are unknown, as nothing says whether a turn kept the cache"
_UNKNOWN_CHUNKS = "nothing says how the prompt's tokens were shared among its calls"
_NO_PHASE = dict.fromkeys((*PhasedCall.__struct_fields__, "phase_basis"))


def write_phases(
    writer: Writer, run: Row, samples: dict[int, Samples] | None, is_llm: bool
) -> None:
    writer.delete(s.generation, s.generation.c.run_id == run.id)
    in_run = s.iteration.c.run_id == run.id
    query = sa.select(s.iteration).where(in_run, s.iteration.c.phase_basis == FROM_RUN)
    notes: list[str] = []
    if stated := writer.connection.execute(query.order_by(s.iteration.c.id)).all():
        _write_stated(writer, run, stated)
    elif writer.connection.scalar(sa.select(sa.exists().where(in_run))):
        writer.connection.execute(s.iteration.update().where(in_run).values(_NO_PHASE))
        steps = DecoderCalls(writer.connection, run, samples)
        if division := _divide(steps, is_llm, notes) if len(steps) else None:
            _write_division(writer, steps, division)
            notes += division.notes
    else:
        turns = reported_turns(read_reports(writer.connection, run.id))
        for number, (turn, position) in enumerate(zip(turns, _positions(turns), strict=True)):
            _add_generation(writer, run, number, FROM_LOG, turn, position)
    writer.update(s.run, run.id, phase_note="; ".join(dict.fromkeys(notes)) or None)


def _divide(steps: DecoderCalls, is_llm: bool, notes: list[str]) -> Division | None:
    """Try what is stated, and then what the calls show. Add to `notes` why a source was no use."""
    run = steps.run
    prompts = stated_prompts(run)
    given = f"--prompt-tokens {run.prompt_tokens}"

    def reject(cause: str) -> None:
        warn(f"in the run {run.name}, {cause}")
        notes.append(cause)

    if reports := read_reports(steps.connection, run.id):
        try:
            division, error_ms = fit_log(steps, reports)
        except MisfitError as error:
            reject(f"the runner's log is not used: {error}")
        else:
            if error_ms is None and steps.bounds_ms is not None:
                reject(OTHER_EXECUTION)
            if prompts == [report.prompt_tokens for report in reports]:
                _assume_one_context(division.turns[-len(prompts) :])
            elif prompts:
                reject(f"{given} is not used: the runner's log gives other lengths")
            return division
    if prompts:
        try:
            return divide_by_prompts(steps, prompts)
        except MisfitError as error:
            reject(f"{given} is not used: {error}")
    if not is_llm:
        return None
    found = from_calls.divide_by_marks(steps) or from_calls.divide_decode_alone(steps)
    if found or notes or _ran_test_cases(steps):
        return found
    found = from_calls.divide_by_times(steps)
    if not found and len(steps) > 1:
        notes.append(_UNDIVIDED)
    return found


def _assume_one_context(turns: Sequence[Turn]) -> None:
    """Prompts that the user lists are turns of one conversation, unless the log shows otherwise."""
    for turn in turns[1:]:
        turn.continues = turn.continues is not False


def _ran_test_cases(steps: DecoderCalls) -> bool:
    """Return whether the calls repeat test inputs, so that a slow first one is a cold start."""
    case = s.iteration_case.c
    first = steps.all[0].iteration
    is_stated = sa.exists().where(case.iteration_id == first.id, case.basis == STATED)
    return first.bundled_input is not None or bool(steps.connection.scalar(sa.select(is_stated)))


def _positions(turns: Sequence[Turn]) -> Iterator[int | None]:
    """Yield the cache position at which each turn begins."""
    end = None
    for turn in turns:
        start = {False: 0, True: end, None: None}[turn.continues]
        yield start
        is_known = start is not None and turn.prompt_tokens is not None
        end = (start or 0) + (turn.prompt_tokens or 0) + turn.decode_calls if is_known else None


def _write_division(writer: Writer, steps: DecoderCalls, division: Division) -> None:
    rows: list[Columns] = []
    start = 0
    positions = _checked_positions(steps, division)
    for number, (turn, position) in enumerate(zip(division.turns, positions, strict=True)):
        calls = _calls(steps, start, turn, position)
        position = calls[0].token_position if calls else position
        generation_id = _add_generation(writer, steps.run, number, division.basis, turn, position)
        shared = {"generation_id": generation_id, "phase_basis": division.basis}
        for step, call in zip(steps.all[start : start + turn.calls], calls, strict=True):
            rows.append({"id": step.iteration.id, **shared, **asdict(call)})
            fed = asdict(replace(call, token_count=0))
            rows += [{"id": feeder.id, **shared, **fed} for feeder in step.feeders]
        if turn.prompt_tokens and calls[0].token_count is None:
            division.notes.append(_UNKNOWN_CHUNKS)
        if turn.prompt_tokens and position is None and turn.continues is None:
            division.notes.append(_UNKNOWN_CONTEXT)
        start += turn.calls
    writer.update_many(s.iteration, rows)


def _checked_positions(steps: DecoderCalls, division: Division) -> list[int | None]:
    """Return where each turn begins, unless the user's counts would overrun the cache."""
    positions = list(_positions(division.turns))
    ends = [
        start + (turn.prompt_tokens or 0) + turn.decode_calls
        for start, turn in zip(positions, division.turns, strict=True)
        if start is not None
    ]
    c = s.attention_cache.c
    query = sa.select(sa.func.max(c.context_length)).join(s.method)
    length = steps.connection.scalar(query.where(s.method.c.model_id == steps.run.model_id))
    if division.basis != FROM_PROMPT_TOKENS or not length or max(ends, default=0) <= length:
        return positions
    division.notes.append(
        f"the positions are unknown: {max(ends):,} tokens do not fit the cache of {length:,}, so "
        "the dump holds more prompts or a warm-up pass, which the runner's log would show"
    )
    return [None] * len(positions)


def _calls(steps: DecoderCalls, start: int, turn: Turn, position: int | None) -> list[PhasedCall]:
    """Return what each call of a turn did. What the run logged goes before what is worked out."""
    own = slice(start, start + turn.calls)
    counts: Sequence[int | None] = [*_chunk_sizes(steps, turn), *[1] * turn.decode_calls]
    if steps.logged:
        counts = steps.logged.counts[own]
    positions: list[int | None] = []
    at = position
    for index, count in enumerate(counts):
        if index == turn.prefill_calls and position is not None and turn.prompt_tokens:
            at = position + turn.prompt_tokens
        positions.append(at)
        at = None if at is None or count is None else at + count
    if steps.logged and steps.logged.positions:
        positions = [*steps.logged.positions[own]]
    phases = [PREFILL] * turn.prefill_calls + [DECODE] * turn.decode_calls
    return [
        PhasedCall(*each, turn.is_warmup) for each in zip(phases, counts, positions, strict=True)
    ]


def _chunk_sizes(steps: DecoderCalls, turn: Turn) -> Sequence[int | None]:
    tokens, calls = turn.prompt_tokens, turn.prefill_calls
    for size in (tokens, 1, steps.chunk_tokens) if tokens else ():
        if tokens and size and chunks(tokens, size) == calls:
            return [min(size, tokens - done) for done in range(0, tokens, size)]
    return [None] * calls


def _write_stated(writer: Writer, run: Row, calls: Sequence[Row]) -> None:
    """Group into generations the iterations whose phases `etdb run` stored."""
    starts = [0, *(i for i, pair in enumerate(pairwise(calls), 1) if _starts_turn(*pair))]
    for number, (start, end) in enumerate(pairwise([*starts, len(calls)])):
        own = calls[start:end]
        prompt, reply = (
            sum(call.token_count or 0 for call in own if call.phase == phase)
            for phase in (PREFILL, DECODE)
        )
        turn = Turn(0, reply, prompt, own[0].is_warmup)
        id_ = _add_generation(writer, run, number, FROM_RUN, turn, own[0].token_position)
        writer.update_many(s.iteration, ({"id": call.id, "generation_id": id_} for call in own))


def _starts_turn(before: Row, call: Row) -> bool:
    """Return whether a call begins a prompt: after a reply, or after tokens at position 0 again."""
    starts_over = call.token_position == 0 and bool(before.token_count)
    return call.phase == PREFILL and (before.phase != PREFILL or starts_over)


def _add_generation(
    writer: Writer, run: Row, number: int, basis: str, turn: Turn, position: int | None
) -> int:
    return writer.add(
        s.generation,
        run_id=run.id,
        position=number,
        basis=basis,
        is_warmup=turn.is_warmup,
        prompt_tokens=turn.prompt_tokens,
        generated_tokens=turn.decode_calls,
        token_position=position,
        **turn.times,
    )
