"""The calls of an LLM, a runner's report on them, and the sources of their phases."""

from msgspec import Struct

#: The values of `iteration.phase_basis`.
FROM_RUN = "etdb run"
FROM_LOG = "runner log"
FROM_PROMPT_TOKENS = "prompt tokens"
FROM_INPUTS = "logged inputs"
FROM_METHOD_NAME = "method name"
INFERRED = "inferred"

#: The `artifact.kind` of a runner's log.
RUNNER_LOG = "runner_log"

#: Far beyond any context, and small enough that sums of counts fit a database's integers.
MAX_TOKENS = 2**31 - 1


class PhasedCall(Struct, frozen=True):
    """What one execution of an LLM's method did. The fields are columns of `iteration`."""

    phase: str
    token_count: int | None = None
    token_position: int | None = None
    is_warmup: bool = False


class Report(Struct, frozen=True):
    """A runner's statistics for one prompt and its reply. The fields are `runner_report`'s."""

    prompt_tokens: int
    generated_tokens: int
    loaded_at_ms: float | None = None
    started_at_ms: float | None = None
    load_ms: float | None = None
    first_token_ms: float | None = None
    prefill_ms: float | None = None
    decode_ms: float | None = None
    total_sampling_ms: float | None = None
    total_execution_ms: float | None = None
