"""Made-up executions of an LLM with exact times: each gives a dump, and its runner's log."""

import json
from functools import cache
from typing import NamedTuple

from tests.support.dumps import block, dump_of, timed

STEP_MS, GAP_MS, LOAD_MS, TOKENIZE_MS = 20, 1, 700, 3
_EPOCH_MS, _INSTRUCTIONS = 1_700_000_000_000, 8


class Session(NamedTuple):
    dump: bytes
    log: bytes
    calls: list  # Each call's phase, tokens, position and whether it is part of the warm-up.


def report(prompt_tokens, generated_tokens, start=2000, prefilled=2200, end=4200, **more):
    """The line that a runner prints. Its stamps are given from the start of its process."""
    stamps = {"model_load_start": 0, "model_load_end": LOAD_MS, "inference_start": start}
    stamps |= {"inference_end": end, "prompt_eval_end": prefilled, "first_token": prefilled}
    fields = {"prompt_tokens": prompt_tokens, "generated_tokens": generated_tokens}
    fields |= {f"{name}_ms": _EPOCH_MS + stamp for name, stamp in stamps.items()}
    fields |= {"aggregate_sampling_time_ms": 0, "SCALING_FACTOR_UNITS_PER_SECOND": 1000} | more
    return f"PyTorchObserver {json.dumps(fields, separators=(',', ':'))}\n".encode()


@cache
def session(
    *turns, chunk=1000, warmup=(), step_ms=STEP_MS, kernel="llama::update_cache.out", **odd
):
    """Run the `warmup` turns and then `turns`, each (prompt tokens, decode calls).

    Two metadata methods are called first. `odd` may give `interrupted`, a call in which one
    instruction stalls; `cold`, how many times slower the first call is; `two_methods`, for a
    prefill method of its own; and `embeds`, for another method before each call.
    """
    blocks = [block([timed("Method::execute", n, n + 1)]) for n in (10, 20)]
    clock, log, calls = 1000, b"", []

    def call(phase, tokens, position, is_warmup):
        nonlocal clock
        each = step_ms * (1 + (tokens - 1) / 2) / _INSTRUCTIONS
        each *= 1 if calls else odd.get("cold", 1)
        events, start = [], clock
        if odd.get("embeds"):
            span = round(clock * 1e6) - 200, round(clock * 1e6) - 100
            blocks.append(
                block([timed("OPERATOR_CALL", *span, 0), timed("Method::execute", *span)])
            )
        for number in range(_INSTRUCTIONS + (odd.get("two_methods", False) and phase == "prefill")):
            stall = 50 * step_ms * (odd.get("interrupted") == len(calls) and number == 2)
            span = round(clock * 1e6), round((clock := clock + each + stall) * 1e6)
            name = kernel if number == 1 else "native_call_mul.out"
            events += [timed(name, *span, number), timed("OPERATOR_CALL", *span, number)]
        blocks.append(block([*events, timed("Method::execute", round(start * 1e6), span[1])]))
        calls.append((phase, tokens, position, is_warmup))
        clock += GAP_MS
        return position + tokens

    for is_warmup, own in ((True, warmup), (False, turns)):
        position = executed = 0
        for prompt, decode in own:
            start, clock = clock, clock + TOKENIZE_MS
            for done in range(0, prompt, chunk):
                position = call("prefill", min(chunk, prompt - done), position, is_warmup)
            prefilled = clock
            for _ in range(decode):
                position = call("decode", 1, position, is_warmup)
            executed += int(clock - start) - TOKENIZE_MS - decode * GAP_MS
            stamps = map(int, (start, prefilled, clock))
            line = report(prompt, decode, *stamps, aggregate_model_execution_time_ms=executed)
            log += b"" if is_warmup else b"Once upon a time\n" + line
            clock += 500
    return Session(dump_of(*blocks), log, calls)


def stored_calls(db, basis=None):
    """Each iteration that has a phase, as in `Session.calls`. All must have the `basis` given."""
    rows = db.sql("select * from iteration where phase is not null order by run_id, position")
    assert basis is None or set(rows.phase_basis) == {basis}
    rows = rows.astype(object).where(rows.notna(), None)
    return [
        (r.phase, r.token_count, r.token_position, bool(r.is_warmup)) for r in rows.itertuples()
    ]


def generations(db, *columns):
    rows = db.sql(f"select {', '.join(columns)} from generation order by run_id, position")
    return list(rows.astype(object).where(rows.notna(), None).itertuples(index=False, name=None))
