"""Hand a stored program to the user's command, and store what comes back as a run."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import pandas as pd
import sqlalchemy as sa
from msgspec.structs import replace

from etdb.errors import RunError, UsageError
from etdb.ingest.decoding.span import Tensor
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.importers.program.lifetimes import lifetimes
from etdb.ingest.records.failures import Failure
from etdb.ingest.records.program import Method
from etdb.ingest.rows.artifacts import Model
from etdb.notes import note, warn
from etdb.output.scratch import scratch_folder
from etdb.runner import job
from etdb.runner.cases import Case, cases_for
from etdb.runner.device.command import RunnerCommand
from etdb.runner.device.process import run_command
from etdb.runner.device.reply import BUFFER, DUMP, RecordedRun, Reply
from etdb.runner.device.rows import CommandResult, store_recording
from etdb.runner.device.values import read_outputs, write_inputs
from etdb.runner.failure import describe_inputs, last_line, store_failures
from etdb.runner.options import DEFAULT_ITERATIONS, RunOptions
from etdb.runner.program import choose_methods, find_model, require_weights, write_program
from etdb.runner.rows import require_program
from etdb.runner.verdicts import NOT_CHECKED, OutputCheck, judge, require_passed, verdict_table
from etdb.store import Store, names
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.values.dtypes import Scalar
from etdb.values.failures import FailureKind

_OUTPUTS = "output"  # The base of their files' names.
_OWN_INPUTS = "runner"  # In the column `inputs`, if etdb gave the runner none.


@dataclass(frozen=True)
class _DevicePlan:
    model: Model
    program_sha256: str
    method: Method | None  # None if the runner alone knows which it calls.
    cases: Sequence[Case | None]  # The command runs once for each; None leaves the inputs to it.


def run_on_device(
    store: Store, name: str | None, command: RunnerCommand, options: RunOptions
) -> pd.DataFrame:
    command.check(options)
    with scratch_folder() as scratch:
        # A script may copy this folder to a device and back, so the log stays outside it.
        folder = scratch / "files"
        folder.mkdir()
        with store.reading() as connection:
            plan = _plan(connection, name, command, options, folder)
        return _DeviceRun(store, plan, command, options, folder).execute()


def _plan(
    connection: sa.Connection,
    name: str | None,
    command: RunnerCommand,
    options: RunOptions,
    folder: Path,
) -> _DevicePlan:
    """Choose the method and its cases, and write the program and its data files to `folder`."""
    model = find_model(connection, name, options)
    program = write_program(connection, model, folder)
    methods = choose_methods(connection, model, program, options)
    if not command.has("program"):
        warn("the command has no {program}, so what it runs may not be the stored program")
    if command.has("data"):
        require_weights(connection, model, list(methods))
    elif any(folder.glob(job.DATA_PARTS)):
        note(f"model {model.name!r} has weights in a .ptd; {{data}} gives the runner its path")
    if not (options.method or command.has("method", "inputs", "outputs")):
        return _DevicePlan(model, program.sha256, None, [None])
    if len(methods) > 1:
        choices = names.listed([row.name for row in methods])
        raise UsageError(f"say with {option('method')} which method the runner calls: {choices}")
    [(row, method)] = methods.items()
    if not command.has("inputs"):
        return _DevicePlan(model, program.sha256, method, [None])
    cases = cases_for(connection, row, method, options.inputs, options.seed)
    return _DevicePlan(
        model, program.sha256, method, cases[: None if command.has("outputs") else 1]
    )


class _DeviceRun:
    """Starts the command for each case, and stores the run. The first case gives the profile."""

    def __init__(
        self,
        store: Store,
        plan: _DevicePlan,
        command: RunnerCommand,
        options: RunOptions,
        folder: Path,
    ) -> None:
        self._store, self._plan, self._command = store, plan, command
        self._options, self._folder = options, folder
        self._tags = {"runner": command.name} | dict(options.tags)

    def execute(self) -> pd.DataFrame:
        first, *others = self._plan.cases
        reply = self._start(first, self._options.iterations or DEFAULT_ITERATIONS)
        if threads := reply.threads() or self._options.threads:
            self._tags.setdefault("threads", str(threads))
        failures = reply.failures()
        if failures and (reply.status != 0 or not reply.recording().has_dump):
            self._fail(failures, first)
        recording = self._recording_of(reply)
        outcomes = [self._outcome(first, is_only_call=recording.executions == 1)]
        if failures:  # The runner went on after them, so its profile is kept too.
            self._store_run(recording, outcomes)
            self._fail(failures, first)
        for case in others:
            if failures := self._start(case, iterations=1).failures():
                self._fail(failures, case)
            outcomes.append(self._outcome(case, is_only_call=False))
        return self._answer(self._store_run(recording, outcomes), outcomes)

    def _start(self, case: Case | None, iterations: int) -> Reply:
        folder, method, timeout = self._folder, self._plan.method, self._options.timeout
        log = folder.with_name("run.log")
        # An earlier case's files are removed, not overwritten, as they may still be mapped.
        for file in [folder / DUMP, folder / BUFFER, log, *folder.glob(f"{_OUTPUTS}-*")]:
            file.unlink(missing_ok=True)
        has_data = self._command.has("data")
        values = {
            "program": str(folder / job.PROGRAM),
            "etdump": str(folder / DUMP),
            "debug_buffer": str(folder / BUFFER),
            "inputs": _joined(write_inputs(folder, case, method) if case and method else []),
            "outputs": str(folder / _OUTPUTS),
            "data": _joined(sorted(folder.glob(job.DATA_PARTS)) if has_data else []),
            "method": method.name if method else "",
            "iterations": str(iterations),
            "threads": str(self._options.threads),
        }
        status = run_command(self._command.words(values), log, timeout)
        return Reply(folder, log, status, timeout)

    def _recording_of(self, reply: Reply) -> RecordedRun:
        """Return what the runner recorded. Only a command with no {etdump} may do without one."""
        recording, wants_dump = reply.recording(), self._command.has("etdump")
        if recording.has_dump or (not wants_dump and (recording.profile or recording.statistics)):
            return recording
        tracer = "build it with -DEXECUTORCH_ENABLE_EVENT_TRACER=ON"
        cause = (
            f"wrote no dump to {{etdump}}. Have the command copy the dump there, and {tracer}"
            if wants_dump
            else "printed no dump or statistics. Put {etdump} where its command takes a dump's path"
        )
        said = last_line(reply.tail(), ". Its last line is")
        raise RunError(f"nothing was stored: the runner succeeded, but {cause}{said}")

    def _outcome(self, case: Case | None, is_only_call: bool) -> CommandResult:
        """Read and judge the outputs. `is_only_call` says that no other call came before."""
        method = self._plan.method
        if method is None or not self._command.has("outputs"):
            return CommandResult(case, [], [])
        outputs = read_outputs(self._folder / _OUTPUTS, method, case)
        if all(output is None for output in outputs):
            warn("the runner returned no outputs; it must write output N to {outputs}-N.bin")
        why_not = None
        if case is None:
            why_not = "the command has no {inputs}, so the runner chose its own"
        elif case.expected and not is_only_call and _has_state(method):
            why_not = (
                "the method has state, so only the first case's first call can be checked, "
                f"with {option('iterations', 1)}"
            )
        return CommandResult(case, outputs, list(self._verdicts(method, case, outputs, why_not)))

    def _verdicts(
        self,
        method: Method,
        case: Case | None,
        outputs: list[Tensor | Scalar | None],
        why_not: str | None,
    ) -> Iterator[OutputCheck]:
        bounds = self._options.tolerance
        judged = case if case and not why_not else Case(method.name, _OWN_INPUTS, 0, [])
        for check in judge(judged, outputs, bounds.rtol, bounds.atol, method.tap_count):
            if check.position < len(outputs) and outputs[check.position] is None:
                yield OutputCheck(check.position, NOT_CHECKED, note="the runner did not return it")
            else:
                yield check._replace(note=why_not or check.note)

    def _store_run(self, recording: RecordedRun, outcomes: Sequence[CommandResult]) -> str:
        plan, given = self._plan, self._options
        options = LoadOptions(
            run=given.run,
            methods=(plan.method.name,) if plan.method else (),
            tags=self._tags,
            time_unit=given.time_unit,
            clock_hz=given.clock_hz,
        )
        with self._store.writing() as writer:
            require_program(writer.connection, plan.model, plan.program_sha256)
            name, count = store_recording(writer, plan.model, recording, outcomes, options)
        held = (
            counted(count, "iteration") if recording.has_dump else "its log's figures and no dump"
        )
        note(f"stored as {plan.model.name}@{name}, with {held}")
        return name

    def _fail(self, failures: Sequence[Failure], case: Case | None) -> NoReturn:
        """Store a failed run, and raise the error that explains it."""
        plan = self._plan
        is_bare_status = failures[0].kind is FailureKind.ERROR and failures[0].log_line is None
        call = f"a run on {describe_inputs(case)}" if case and not is_bare_status else None
        # The runner may have called another method, unless it was told which.
        is_told = self._options.method or self._command.has("method")
        method = plan.method.name if plan.method and is_told else None
        named = [
            replace(each, logged_method=each.logged_method or method, failed_call=call)
            for each in failures
        ]
        with self._store.writing() as writer:
            require_program(writer.connection, plan.model, plan.program_sha256)
            words = store_failures(writer, plan.model, named, self._options.run, self._tags)
        if is_bare_status:
            words = f"the runtime reported nothing, so first check the command itself.\n{words}"
        raise RunError(words)

    def _answer(self, run_name: str, outcomes: Sequence[CommandResult]) -> pd.DataFrame:
        method = self._plan.method.name if self._plan.method else None
        unchecked = OutputCheck(0, NOT_CHECKED, note="the command has no {outputs}")
        no_outputs: Sequence[tuple[object, ...]] = [(None, *unchecked[1:])]
        rows = [
            (run_name, method, case and case.position, case.origin if case else _OWN_INPUTS, *each)
            for case, _, verdicts in outcomes
            for each in verdicts or no_outputs
        ]
        table = verdict_table(rows)
        table.attrs["peak_ram_bytes"] = None
        require_passed(table, [outcome.verdicts for outcome in outcomes])
        return table


def _has_state(method: Method) -> bool:
    return any(life.kind == "state" for life in lifetimes(method).values())


def _joined(files: Sequence[Path]) -> str:
    if any("," in str(file) for file in files):
        raise UsageError("a runner gets its files in a list, so TMPDIR cannot hold a comma")
    return ",".join(map(os.fspath, files))
