"""A failure, as the runtime's messages tell it."""

from msgspec import Struct

from etdb.values.failures import FailureCause, FailureKind


class Failure(Struct):
    """The fields are columns of `run_failure`, which describes them."""

    kind: FailureKind
    failed_check: str | None = None
    cause: FailureCause | None = None
    error_code: int | None = None
    logged_method: str | None = None
    logged_instruction: int | None = None
    logged_op: str | None = None
    logged_op_index: int | None = None
    logged_backend: str | None = None
    logged_input: int | None = None
    logged_arena: int | None = None
    logged_dtype: str | None = None
    logged_shape: str | None = None
    requested_bytes: int | None = None
    available_bytes: int | None = None
    occurrences: int = 1
    log_line: int | None = None
    messages: str = ""
    failed_call: str | None = None
