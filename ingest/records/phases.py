"""The calls of an LLM, and the words for their phases."""

from msgspec import Struct

PREFILL, DECODE = "prefill", "decode"

#: The values of `iteration.phase_basis`.
FROM_RUN = "etdb run"
FROM_LOG = "runner log"
FROM_PROMPT_TOKENS = "prompt tokens"
FROM_INPUTS = "logged inputs"
FROM_METHOD_NAME = "method name"
INFERRED = "inferred"

#: Far beyond any context, and small enough that sums of counts fit a database's integers.
MAX_TOKENS = 2**31 - 1


class Call(Struct, frozen=True):
    """What one execution of an LLM's method did. The fields are columns of `iteration`."""

    phase: str
    token_count: int | None = None
    token_position: int | None = None
    is_warmup: bool = False
