"""The choices that options take, shared by the Python API and the command line."""

from collections.abc import Collection

from etdb.errors import UsageError

DELEGATION_BY = ("op_type", "method", "backend", "delegate", "module", "operator")
LATENCY_BY = (
    "op_type",
    "instruction",
    "operator",
    "module",
    "source",
    "backend",
    "method",
    "iteration",
    "event",
)
TESTS_BY = ("value", "attachment")
TIME_UNITS = ("ns", "us", "ms", "s", "cycles")
EXPORT_TO = ("csv",)


def require_choice(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}")
