"""What `etdb run` shares with its child process: the job, and the files of its folder."""

from typing import Any

from msgspec import Struct

SPEC, RESULT = "spec.json", "result.json"
PEAK = "peak.json"  # Written after the result, which stands if the measuring fails.
CONDITIONS = "conditions.json"  # The run's tags for its threads and CPU, written before it starts.
STEPS = "steps.jsonl"  # Each `JobStep`, written before it starts, so that it outlives a crash.
PROGRAM, DATA = "program.pte", "data.ptd"
DATA_PARTS = "data-*.ptd"  # The model's own files, numbered.
TENSORS = "tensors.bin"  # The elements of the tensors that the result describes.
DUMP, BUFFER = "host.etdp", "host.debug.bin"

CRASH_SIGNALS = ("SIGABRT", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL")
TOSA = "TOSABackend"
NO_TRACER = (
    "the installed ExecuTorch wheel has no event tracer, so it records nothing. "
    "Install executorch 1.5.1 or later"
)


class JobCase(Struct):
    method: str
    inputs: list[Any]  # For a tensor, a dict of its file, dtype, shape and dim_order.


class Job(Struct):
    backends: list[str]
    kernels: list[str]
    cases: list[JobCase]
    calls: list[int]  # Indices into `cases`.
    measured: list[int]  # The cases on which the peak RAM is measured.
    feed: dict[str, Any] | None  # For an LLM, the arguments of the `TokenFeed`.
    debug_bytes: int = 0  # The size of the buffer for intermediate values.
    copies: bool = False  # Get intermediate values from a second program instead.
    dumps_at_crash: bool = False
    threads: int | None = None  # By default, the runtime chooses.

    @property
    def is_tosa(self) -> bool:
        return TOSA in self.backends


class JobStep(Struct, frozen=True):
    """What the runtime is doing with the user's program."""

    call: int | None = None  # An index into `Job.calls`; None while the program loads.
    is_loading: bool = False  # The program, or that call's method.
