"""Check assertions about a model's operators, delegation, size, memory and speed."""

import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import pandas as pd
import sqlalchemy as sa

from etdb.errors import CheckError, UsageError
from etdb.notes import collect_notes, log_note
from etdb.queries.check import limits, speed, spelling
from etdb.queries.check.counts import OperatorCounts
from etdb.queries.check.selection import check_operators
from etdb.queries.check.subject import Result
from etdb.text.arguments import option
from etdb.values.frames import frame


@dataclass(frozen=True)
class Assertions:
    """See `Database.check`."""

    has: Sequence[str]
    has_not: Sequence[str]
    count: Mapping[str, int]
    min_delegated: float | None
    max_delegates: int | None
    max_size: int | str | None
    max_memory: int | str | None
    max_fallbacks: int | None = None
    max_latency: float | None = None
    min_tokens_per_s: float | None = None
    phase: str | None = None
    max_ram: int | str | None = None
    operators: Sequence[str | os.PathLike[str]] = ()

    def __post_init__(self) -> None:
        speeds = {"max_latency": self.max_latency, "min_tokens_per_s": self.min_tokens_per_s}
        for name, limit in speeds.items():
            if limit is not None and not (isinstance(limit, Real) and 0 < limit < math.inf):
                raise UsageError(f"{option(name)} must be a number above 0, not {limit!r}")
        if self.phase is not None and not any(speeds.values()):
            raise UsageError(f"{option('phase')} needs {' or '.join(map(option, speeds))}")
        for op, number in self.count.items():
            if not isinstance(number, Integral) or number < 0:
                raise UsageError(f"the count of {op} must be a whole number, not {number!r}")


def check(
    connection: sa.Connection,
    name: str | None,
    stage: str | None,
    method: str | None,
    wanted: Assertions,
) -> pd.DataFrame:
    with collect_notes() as notes:
        results = list(_results(OperatorCounts(connection, name, method, stage), wanted))
    for message, level in notes.items():
        log_note(level, message)
    if not results:
        raise UsageError(
            f"there is nothing to check: give at least one assertion, such as {option('has')}"
        )
    table = frame(results, {"check": str, "passed": bool, "found": str})
    table.attrs["warnings"] = [text for text, level in notes.items() if level >= logging.WARNING]
    failed = [f"{result.check}: found {result.found}" for result in results if not result.passed]
    if failed:
        heading = f"{len(failed)} of {len(results)} checks failed"
        raise CheckError("\n  ".join([heading, *failed]), table)
    return table


def _results(subject: OperatorCounts, wanted: Assertions) -> Iterator[Result]:
    if subject.stage is not None:
        _ = subject.operators  # An unknown stage is an error, whatever is asserted.
    for op in wanted.has:
        yield subject.check_count(f"has {op}", op, spelling.matches, lambda count: count > 0)
    for prefix in wanted.has_not:
        yield subject.check_count(f"has not {prefix}", prefix, spelling.begins_with, (0).__eq__)
    for op, number in wanted.count.items():
        yield subject.check_count(f"{number} of {op}", op, spelling.matches, int(number).__eq__)
    if wanted.operators:
        yield check_operators(subject, wanted.operators)
    if wanted.min_delegated is not None:
        yield limits.check_delegated(subject, wanted.min_delegated)
    if wanted.max_delegates is not None:
        yield subject.check_delegates(wanted.max_delegates)
    if wanted.max_size is not None:
        yield limits.check_size(subject, wanted.max_size)
    if wanted.max_memory is not None:
        yield limits.check_memory(subject, wanted.max_memory)
    if wanted.max_ram is not None:
        from etdb.queries.check.ram import check_ram

        yield check_ram(subject, wanted.max_ram)
    if wanted.max_fallbacks is not None:
        yield limits.check_fallbacks(subject, wanted.max_fallbacks)
    if (most := wanted.max_latency) is not None:
        label = f"latency at most {most:g} ms"
        yield speed.check_speed(subject, label, speed.latency_ms, wanted.phase, lambda t: t <= most)
    if (least := wanted.min_tokens_per_s) is not None:
        label, measure = f"at least {least:g} tokens a second", speed.tokens_per_s
        yield speed.check_speed(subject, label, measure, wanted.phase, lambda n: n >= least)
