"""Run a stored program on this machine, and store the result as a run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import sqlalchemy as sa

from etdb.errors import RunError, UsageError
from etdb.extras import missing
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.records.program import Method
from etdb.ingest.rows.artifacts import Model
from etdb.notes import note, warn
from etdb.output.scratch import scratch_folder
from etdb.runner import process as child
from etdb.runner.cases import Case, cases_for, has_bundled_cases
from etdb.runner.failure import RunFailed, describe_call, store_failures
from etdb.runner.llm.answer import with_tokens
from etdb.runner.llm.decoder import NotADecoder, find_decoder
from etdb.runner.llm.plan import Generation, plan_generation
from etdb.runner.options import DEFAULT_ITERATIONS, RunOptions
from etdb.runner.peak import describe_peak, peak_counters
from etdb.runner.program import choose_methods, find_model, require_weights, write_program
from etdb.runner.rows import Execution, require_program, store_execution
from etdb.runner.verdicts import judge, require_passed, verdict_table
from etdb.store import Store, names
from etdb.store.rows import Row
from etdb.text.arguments import option
from etdb.text.numbers import counted


@dataclass(frozen=True)
class _RunPlan:
    """What to run, wherever it runs."""

    model: Model
    program_sha256: str
    methods: dict[str, Method]  # Those that are called.
    cases: list[Case]
    calls: list[int]  # Indices into `cases`.
    generation: Generation | None


def run(store: Store, name: str | None, options: RunOptions) -> pd.DataFrame:
    if options.time_unit or options.clock_hz:
        raise UsageError(
            f"{option('time_unit')} and {option('clock_hz')} describe the clock of a "
            f"{option('runner')}; this machine's counts nanoseconds"
        )
    if find_spec("executorch") is None:
        raise missing("executorch", "executorch")
    with scratch_folder() as folder:
        with store.reading() as connection:
            plan = _plan(connection, name, options, folder)
        feed = plan.generation.feed if plan.generation else None
        host = child.host_tags(plan.methods)
        calls = (plan.methods, plan.cases, plan.calls)
        try:
            result = child.execute(
                folder, *calls, options.intermediates, options.timeout, feed, options.threads
            )
        except RunFailed as failed:
            tags = host | child.condition_tags(folder) | dict(options.tags)
            raise RunError(_store_failure(store, plan, failed, options.run, tags)) from None
        except RunError as error:
            raise RunError(f"model {plan.model.name!r} cannot be run: {error}") from None
        conditions = child.condition_tags(folder)
    _warn_of_idle_threads(int(conditions.get("threads", 0)))
    return _store_result(store, plan, result, options, host | conditions | dict(options.tags))


def _warn_of_idle_threads(threads: int) -> None:
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count()
    if cores and threads > cores:
        warn(
            f"the runtime's {threads} threads took turns on {counted(cores, 'core')}, which slows "
            f"it; for true times, give {option('threads', cores)}"
        )


def _plan(
    connection: sa.Connection, name: str | None, options: RunOptions, folder: Path
) -> _RunPlan:
    """Choose the calls, and write the program and its data files to `folder`."""
    model = find_model(connection, name, options)
    program = write_program(connection, model, folder)
    methods = choose_methods(connection, model, program, options)
    require_weights(connection, model, list(methods))
    if generation := _generation(connection, model, methods, options):
        cases, calls = generation.cases(), generation.calls
    else:
        given = (options.inputs, options.seed)
        cases = [c for r, m in methods.items() for c in cases_for(connection, r, m, *given)]
        calls = _calls(cases, options)
    called = {case.method for case in cases}
    if idle := [row.name for row in methods if row.name not in called]:
        note(f"this run does not call {names.listed(idle)}; {option('method')} chooses a method")
    by_name = {row.name: method for row, method in methods.items() if row.name in called}
    return _RunPlan(model, program.sha256, by_name, cases, calls, generation)


def _store_failure(
    store: Store, plan: _RunPlan, failed: RunFailed, name: str | None, tags: dict[str, str]
) -> str:
    """Store a failed run, and return the message that explains it."""
    call = failed.step.call
    method = None if call is None else plan.methods[plan.cases[plan.calls[call]].method]
    which = describe_call(failed.step, plan.cases, plan.calls, plan.generation)
    with store.writing() as writer:
        require_program(writer.connection, plan.model, plan.program_sha256)
        words = store_failures(writer, plan.model, failed.failures(method, which), name, tags)
    return "\n".join([*failed.advice(), words])


def _store_result(
    store: Store,
    plan: _RunPlan,
    result: child.ChildResult,
    options: RunOptions,
    tags: dict[str, str],
) -> pd.DataFrame:
    """Judge the outputs, store the run, and return its verdicts."""
    generation = plan.generation
    cases = generation.cases(result.tokens) if generation else plan.cases
    bounds = (options.tolerance.rtol, options.tolerance.atol)
    verdicts = [
        list(judge(case, outputs, *bounds, plan.methods[case.method].tap_count))
        for case, outputs in zip(cases, result.outputs, strict=True)
    ]
    phases = generation.phases if generation else ()
    load_options = LoadOptions(run=options.run, tags=tags, time_unit="ns", calls=phases)
    counters = peak_counters(result.peak, cases, plan.methods)
    recorded = (result.dump, result.buffer, result.logged, counters)
    execution = Execution(
        plan.program_sha256, cases, plan.calls, result.outputs, verdicts, *recorded
    )
    with store.writing() as writer:
        run_name = store_execution(writer, plan.model, execution, load_options)
    untimed = "no timings, as it ran on TOSA's reference model"
    timed = counted(len(plan.calls), "iteration") if result.dump.size else untimed
    note(f"stored as {plan.model.name}@{run_name}, with {timed}")
    note(describe_peak(result.peak, counters))
    table = verdict_table(
        (run_name, case.method, case.position, case.origin, *verdict)
        for case, own in zip(cases, verdicts, strict=True)
        for verdict in own
    )
    table = with_tokens(table, generation, result) if generation else table
    table.attrs["peak_ram_bytes"] = result.peak.bytes
    require_passed(table, verdicts)
    return table


def _generation(
    connection: sa.Connection, model: Model, methods: dict[Row, Method], options: RunOptions
) -> Generation | None:
    """Plan a prefill and its decode steps: if asked, or for an LLM that has no other inputs."""
    is_asked = options.tokens.are_given
    if not is_asked and (options.inputs or any(has_bundled_cases(connection, r) for r in methods)):
        return None
    try:
        decoder = find_decoder(connection, model.id, list(methods.values()))
    except NotADecoder as error:
        if is_asked:
            raise UsageError(f"model {model.name!r} cannot generate: {error}") from None
        if error.is_llm:
            warn(
                f"random inputs are no real prefill or decode step, so give your own with "
                f"{option('inputs', flag='--input')}. Model {model.name!r} cannot generate: {error}"
            )
        return None
    repeats = options.iterations or 1
    return plan_generation(decoder, options.tokens, options.seed, repeats, options.intermediates)


def _calls(cases: Sequence[Case], options: RunOptions) -> list[int]:
    """Return the case of each call. A method cycles through its cases, at least once each."""
    wanted = options.iterations or (1 if options.intermediates else DEFAULT_ITERATIONS)
    calls = []
    for method in dict.fromkeys(case.method for case in cases):
        own = [index for index, case in enumerate(cases) if case.method == method]
        calls += [own[turn % len(own)] for turn in range(max(wanted, len(own)))]
    return calls
