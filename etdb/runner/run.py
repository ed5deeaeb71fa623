"""Run a stored program on this machine, and store the result as a run."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.accuracy.compare.tolerance import Tolerance
from etdb.errors import CheckError, NoDataError, RunError, UsageError
from etdb.extras import missing
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.importers.program.reader import read_program
from etdb.ingest.records.program import Method
from etdb.ingest.rows.artifacts import Model
from etdb.notes import note, warn
from etdb.output.scratch import scratch_folder
from etdb.queries.catalog.contents import program as stored_program
from etdb.runner import job
from etdb.runner import process as child
from etdb.runner.cases import (
    Case,
    bundled_cases,
    given_case,
    has_bundled_cases,
    input_names,
    seeded_case,
    with_none_inputs,
)
from etdb.runner.failure import RunFailed, describe_call, store_failures
from etdb.runner.llm.answer import with_tokens
from etdb.runner.llm.decoder import NotADecoder, find_decoder
from etdb.runner.llm.plan import Generation, plan_generation
from etdb.runner.llm.prompt import TokenOptions
from etdb.runner.peak import describe_peak, peak_counters
from etdb.runner.rows import Execution, require_program, store_execution
from etdb.runner.verdicts import FAILED, OutputCheck, judge
from etdb.store import Store, names
from etdb.store import schema as s
from etdb.store.blobs import blob_chunks
from etdb.store.rows import Row
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.values.frames import frame

DEFAULT_ITERATIONS = 10
_MAX_THREADS = 1024

_COLUMNS = {"run": str, "method": str, "test_case": int, "inputs": str, "output": int}
_COLUMNS |= {"verdict": str, "mismatch_count": int, "max_abs_err": float}
_COLUMNS |= {"max_relative_err": float, "rtol": float, "atol": float, "note": str}


@dataclass(frozen=True)
class RunOptions:
    """See `Database.run`."""

    method: str | None
    inputs: Sequence[Any]
    iterations: int | None
    intermediates: bool
    tolerance: Tolerance
    seed: int
    timeout: float
    run: str | None
    tags: Mapping[str, str]
    tokens: TokenOptions = field(default_factory=TokenOptions)
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.iterations is not None and self.iterations < 1:
            raise UsageError(f"iterations must be 1 or more, not {self.iterations}")
        if self.threads is not None and not 1 <= self.threads <= _MAX_THREADS:
            raise UsageError(f"threads must be from 1 to {_MAX_THREADS}, not {self.threads}")
        if self.seed < 0 or not 0 < self.timeout < math.inf:
            raise UsageError("the seed cannot be negative, and the timeout must be positive")
        if self.inputs and self.tokens.are_given:
            raise UsageError(
                f"{option('inputs', flag='--input')} gives the inputs of one call, so it cannot be "
                f"used to generate; give a prompt with {option('prompt_ids')}"
            )
        LoadOptions(run=self.run, tags=dict(self.tags))  # Check the names before any work is done.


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
    model = _model(connection, name, options)
    program = _write_program(connection, model, folder)
    methods = _methods(connection, model, program, options)
    if generation := _generation(connection, model, methods, options):
        cases, calls = generation.cases(), generation.calls
    else:
        cases = [c for r, m in methods.items() for c in _cases(connection, r, m, options)]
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
    table = _answer(run_name, cases, verdicts)
    table = with_tokens(table, generation, result) if generation else table
    table.attrs["peak_ram_bytes"] = result.peak.bytes
    if failed := sum(any(verdict.verdict == FAILED for verdict in own) for own in verdicts):
        raise CheckError(f"{failed} of {counted(len(cases), 'test case')} failed", table)
    return table


def _model(connection: sa.Connection, name: str | None, options: RunOptions) -> Model:
    model, named = names.find(connection, name)
    if named is not None:
        raise UsageError(f"name a model, not a run; {option('run')} names the new run")
    if options.run in [row.name for row in names.runs_of(connection, model.id)]:
        raise UsageError(f"model {model.name!r} already has a run called {options.run!r}")
    return Model(model.id, model.name)


def _write_program(connection: sa.Connection, model: Model, folder: Path) -> Span:
    program = stored_program(connection, model.name)
    (folder / job.PROGRAM).write_bytes(program)
    query = sa.select(s.data_file.c.blob_id).join(s.artifact)
    blob_ids = connection.scalars(query.where(s.artifact.c.model_id == model.id)).all()
    for number, blob_id in enumerate(blob_ids):
        with (folder / job.DATA_PARTS.replace("*", str(number))).open("wb") as file:
            file.writelines(blob_chunks(connection, blob_id))
    return Span.of_bytes(program)


def _methods(
    connection: sa.Connection, model: Model, program: Span, options: RunOptions
) -> dict[Row, Method]:
    """Return the named method, or else every method that has instructions."""
    parsed = {method.name: method for method in read_program(program).methods}
    stored = names.methods_of(connection, model.id, options.method)
    rows = [row for row in stored if row.name in parsed]
    chosen = {r: parsed[r.name] for r in rows if options.method or parsed[r.name].instructions}
    if not chosen:
        raise NoDataError(f"the program of model {model.name!r} has no such method that computes")
    if options.inputs and len(chosen) > 1:
        choices = names.listed([row.name for row in chosen])
        raise UsageError(f"say with {option('method')} which method the inputs are for: {choices}")
    _require_weights(connection, model, list(chosen))
    return chosen


def _require_weights(connection: sa.Connection, model: Model, methods: Sequence[Row]) -> None:
    """Refuse methods that look up a key which neither the program nor a loaded .ptd has."""
    use = s.byte_use.c
    files = sa.select(s.artifact.c.id).where(s.artifact.c.model_id == model.id)
    present = {None}
    for file in (s.program, s.data_file):
        keys = sa.select(use.data_key).select_from(s.byte_use.join(s.byte_range).join(file))
        present.update(connection.scalars(keys.where(file.c.artifact_id.in_(files))))
    wanted = sa.select(use.data_key, use.weight_name).where(use.byte_range_id.is_(None))
    rows = connection.execute(wanted.where(use.method_id.in_([row.id for row in methods])))
    if lacking := sorted({name or key for key, name in rows if key not in present}):
        raise NoDataError(
            f"model {model.name!r} keeps weights in a .ptd that is not loaded "
            f"({names.listed(lacking)}); load that too"
        )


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


def _cases(connection: sa.Connection, row: Row, method: Method, options: RunOptions) -> list[Case]:
    if options.inputs:
        return [given_case(method, options.inputs, input_names(connection, row))]
    bundled = [with_none_inputs(case, method) for case in bundled_cases(connection, row)]
    return bundled or [seeded_case(method, options.seed)]


def _calls(cases: Sequence[Case], options: RunOptions) -> list[int]:
    """Return the case of each call. A method cycles through its cases, at least once each."""
    wanted = options.iterations or (1 if options.intermediates else DEFAULT_ITERATIONS)
    calls = []
    for method in dict.fromkeys(case.method for case in cases):
        own = [index for index, case in enumerate(cases) if case.method == method]
        calls += [own[turn % len(own)] for turn in range(max(wanted, len(own)))]
    return calls


def _answer(
    run_name: str, cases: Sequence[Case], verdicts: Sequence[Sequence[OutputCheck]]
) -> pd.DataFrame:
    rows = [
        (run_name, case.method, case.position, case.origin, *verdict)
        for case, own in zip(cases, verdicts, strict=True)
        for verdict in own
    ]
    return frame(rows, _COLUMNS)
