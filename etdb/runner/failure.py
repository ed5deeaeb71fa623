"""Store a run that failed, and say where and why it did."""

import signal
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.failed_runs import store_failed_run
from etdb.ingest.importers.etdump.reader import read_dump
from etdb.ingest.importers.failure_log.reader import MAX_MESSAGES, read_failures
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.naming import free_name
from etdb.ingest.records.dump import INSTRUCTION_KINDS
from etdb.ingest.records.failures import Failure
from etdb.ingest.records.program import Method
from etdb.ingest.rows.artifacts import Model
from etdb.queries.failures.wording import describe_run
from etdb.runner.cases import Case
from etdb.runner.job import JobStep
from etdb.runner.llm.plan import Generation
from etdb.runner.rows import EXECUTION_BLOCK
from etdb.store import names
from etdb.store.writer import Writer
from etdb.text.numbers import counted
from etdb.values.failures import FailureKind

_INPUTS = {"given": "the given inputs", "seeded": "random inputs", "bundle": "bundled case {}"}
#: The endings that come from outside the runtime, so that its messages do not explain them.
_IMPOSED = (FailureKind.TIMEOUT, FailureKind.OUT_OF_MEMORY)
_CALLS = {"kernel": FailureKind.KERNEL, "delegate": FailureKind.DELEGATE}


@dataclass
class RunFailed(Exception):
    """The runtime failed while it loaded or ran the user's program."""

    kind: FailureKind  # Unless the messages say more.
    ending: str  # The runtime's exception, or else how its process ended.
    messages: str
    step: JobStep
    instruction: int | None = None  # The one that crashed, which no message names.
    lacks: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Backends and kernels.

    def failures(self, method: Method | None, call: str | None) -> list[Failure]:
        """Return what the messages tell, or else the ending. `method` is the one called."""
        is_exception = self.kind is FailureKind.ERROR
        log = self.messages + f"\nRuntimeError: {self.ending}" * is_exception
        found = [] if self.kind in _IMPOSED else read_failures(Span.of_bytes(log.encode()))
        if not found:
            last_lines = "\n".join(log.strip().splitlines()[-MAX_MESSAGES:])
            found = [Failure(self.kind, self.ending.partition("\n")[0], messages=last_lines)]
        elif self.kind is FailureKind.CRASH:
            check = "; ".join(filter(None, [found[-1].failed_check, self.ending]))
            found[-1] = replace(found[-1], failed_check=check)
        if method and self.instruction is not None:
            found[-1] = _at_instruction(found[-1], method, self.instruction)
        name = method.name if method else None
        return [replace(each, logged_method=name, failed_call=call) for each in found]

    def advice(self) -> list[str]:
        """Return a sentence on what the installed runtime lacks, as a device's may have it."""
        lacking = [
            f"the {what} {own[0]}" if len(own) == 1 else counted(len(own), what)
            for what, own in self.lacks.items()
            if own
        ]
        said = (
            f"it needs {' and '.join(lacking)}, which the installed runtime lacks. "
            "If your device has what it needs, run it there and load the dump."
        )
        return [said] if lacking else []


def signal_name(status: int) -> str | None:
    """Return the signal that ended a process, whose status is then minus its number."""
    return signal.Signals(-status).name if -status in list(signal.Signals) else None


def last_line(output: str, lead: str = "") -> str:
    """Return the last line that a process printed, to follow a clause and `lead`; or nothing."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return f"{lead}: {lines[-1][:500]}" if lines else ""


def _at_instruction(failure: Failure, method: Method, position: int) -> Failure:
    if position >= len(method.instructions):
        return failure
    instruction = method.instructions[position]
    if (kind := _CALLS.get(instruction.kind)) is None:
        return failure
    return replace(failure, kind=kind, logged_instruction=position, logged_op=instruction.kernel)


def instruction_after(saved: Span, call: int) -> int | None:
    """Return the instruction that was running when a dump was saved, during that call."""
    try:
        dump = read_dump(saved)
    except FormatError:
        return None
    executions = [block for block in dump.blocks if block.name == EXECUTION_BLOCK]
    if len(executions) != call + 1:
        return None
    keys = (dump.keys[i] for i in dump.key_index[executions[-1].first : executions[-1].end])
    finished = [key for key in keys if key.name in INSTRUCTION_KINDS]
    if not finished:
        return 0
    is_jump = INSTRUCTION_KINDS[str(finished[-1].name)] == "jump"  # It may or may not be taken.
    return None if is_jump else finished[-1].instruction + 1


def describe_inputs(case: Case) -> str:
    return _INPUTS[case.origin].format(case.position)


def describe_call(
    step: JobStep, cases: Sequence[Case], calls: Sequence[int], generation: Generation | None
) -> str | None:
    """Say which call was being made, or return None if the program or a method was loading."""
    if step.call is None or step.is_loading:
        return None
    case, iteration = cases[calls[step.call]], f"iteration {step.call}"
    if generation is None:
        return f"{iteration}, on {describe_inputs(case)}"
    planned = generation.steps[case.position]
    tokens = counted(planned.stop, "token")
    said = f"{iteration}, a {planned.phase} call with {tokens} in its context"
    if not generation.decoder.context_length:
        said += ". The program does not state its length, and the context may be too short for that"
    return said


def store_failures(
    writer: Writer,
    model: Model,
    failures: Sequence[Failure],
    run: str | None,
    tags: dict[str, str],
) -> str:
    """Store a failed run, and return the words for it. The name `run` stays free for a retry."""
    taken = [row.name for row in names.runs_of(writer.connection, model.id)]
    name = free_name(f"{run}-failed" if run else "failed", taken, uuid.uuid4().hex)
    stored = store_failed_run(writer, model, failures, LoadOptions(run=name, tags=tags))
    where = f"The run is stored as {model.name}@{name}, and its messages are in the view `failure`."
    return f"{describe_run(writer.connection, stored.id)}\n{where}"
