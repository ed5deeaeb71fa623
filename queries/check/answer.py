"""Check assertions about a model's operators, delegation, size and memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from etdb.errors import CheckError, UsageError
from etdb.queries.catalog.builds import read_build, read_methods
from etdb.queries.check import spelling
from etdb.queries.choice import chosen_stages, stages_of
from etdb.queries.delegation.placement import Placement, read_placements, total, total_counts
from etdb.queries.graph.census import CALL, census, lowered_census
from etdb.store import names
from etdb.store.rows import Row
from etdb.text.arguments import option
from etdb.text.numbers import counted
from etdb.text.quantities import parse_bytes
from etdb.values.frames import frame

Census = dict[str, int | None]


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

    def __post_init__(self) -> None:
        for op, number in self.count.items():
            if not isinstance(number, Integral) or number < 0:
                raise UsageError(f"the count of {op} must be a whole number, not {number!r}")


class Result(NamedTuple):
    check: str
    passed: bool
    found: str


def check(
    connection: sa.Connection,
    name: str | None,
    stage: str | None,
    method: str | None,
    wanted: Assertions,
) -> pd.DataFrame:
    results = list(_Checker(connection, name, stage, method).results(wanted))
    if not results:
        raise UsageError(
            f"there is nothing to check: give at least one assertion, such as {option('has')}"
        )
    table = frame(results, {"check": str, "passed": bool, "found": str})
    failed = [f"{result.check}: found {result.found}" for result in results if not result.passed]
    if failed:
        heading = f"{len(failed)} of {len(results)} checks failed"
        raise CheckError("\n  ".join([heading, *failed]), table)
    return table


def _check_bytes(what: str, size: int | None, limit: int | str) -> Result:
    maximum = parse_bytes(limit)
    label = f"{what} at most {maximum:,} bytes"
    if size is None:
        return Result(label, False, "an unknown number of bytes; load the .pte")
    return Result(label, size <= maximum, f"{size:,} bytes")


@dataclass
class _Checker:
    connection: sa.Connection
    name: str | None
    stage: str | None
    method: str | None

    def results(self, wanted: Assertions) -> Iterator[Result]:
        if self.stage is not None:
            _ = self.operators  # An unknown stage is an error, whatever is asserted.
        for op in wanted.has:
            yield self.check_count(f"has {op}", op, spelling.matches, lambda count: count > 0)
        for prefix in wanted.has_not:
            yield self.check_count(f"has not {prefix}", prefix, spelling.begins_with, (0).__eq__)
        for op, number in wanted.count.items():
            yield self.check_count(f"{number} of {op}", op, spelling.matches, int(number).__eq__)
        if wanted.min_delegated is not None:
            yield self.check_delegated(wanted.min_delegated)
        if (maximum := wanted.max_delegates) is not None:
            yield self.judge(
                f"at most {counted(maximum, 'delegate')}",
                self.calls,
                lambda count: count <= maximum,
            )
        if wanted.max_size is not None:
            yield self.check_size(wanted.max_size)
        if wanted.max_memory is not None:
            yield _check_bytes("memory", self.peak_memory(), wanted.max_memory)

    @cached_property
    def model(self) -> Row:
        return names.find(self.connection, self.name)[0]

    def check_size(self, limit: int | str) -> Result:
        build = read_build(self.connection, self.model.id)
        result = _check_bytes("size", build.loaded_bytes, limit)
        if build.missing_weights:
            return Result(result.check, False, f"{result.found}, and a .ptd that is not loaded")
        return result

    def peak_memory(self) -> int | None:
        names.methods_of(self.connection, self.model.id, self.method)  # Rejects an unknown method.
        methods = read_methods(self.connection, [self.model.id])
        chosen = [row for row in methods if row.has_program and self.method in (None, row.method)]
        return max((row.planned_bytes for row in chosen), default=None)

    @cached_property
    def operators(self) -> Census:
        stages = stages_of(self.connection, self.model, self.method)
        counts: list[Mapping[str, int | None]] = []
        if self.stage == "lowered" and not any(row.name == "lowered" for row in stages):
            derived = [lowered_census(self.connection, row) for row in stages if row.is_linked]
            counts = [found for found in derived if found is not None]
        if not counts:
            chosen = chosen_stages(self.connection, self.model, self.method, self.stage)
            counts = [census(self.connection, row) for row in chosen]
        ops = sorted({op for found in counts for op in found})
        return {op: total(found.get(op, 0) for found in counts) for op in ops}

    @cached_property
    def placements(self) -> list[Placement]:
        return read_placements(self.connection, self.name, self.method)

    @cached_property
    def calls(self) -> Census:
        return {CALL: total(method.subgraphs for method in self.placements)}

    def check_count(
        self, label: str, op: str, fits: Callable[[str, str], bool], holds: Callable[[int], bool]
    ) -> Result:
        # The edge graph is from before lowering, so unless a stage is named the program counts.
        if self.stage is None and spelling.matches(CALL, op):
            return self.judge(label, self.calls, holds)
        found = {name: count for name, count in self.operators.items() if fits(name, op)}
        result = self.judge(label, found, holds)
        if found or result.passed:
            return result
        return result._replace(found=result.found + self.suggest_names(op))

    @staticmethod
    def judge(label: str, found: Census, holds: Callable[[int], bool]) -> Result:
        count = total(found.values())
        if count is None:
            return Result(label, False, "an unknown number; `etdb delegation` says why")
        words = names.listed([f"{number} of {name}" for name, number in found.items()])
        return Result(label, holds(count), words or "none")

    def suggest_names(self, op: str) -> str:
        by_spelling = {spelling.normalize(name): name for name in self.operators}
        nearest = get_close_matches(spelling.normalize(op), by_spelling, n=5, cutoff=0)
        return f"; the nearest are {', '.join(by_spelling[n] for n in nearest)}" if nearest else ""

    def check_delegated(self, minimum: float) -> Result:
        if not 0 <= minimum <= 100:
            raise UsageError(
                f"{option('min_delegated')} is a percentage from 0 to 100, not {minimum}"
            )
        counts = total_counts(self.placements)
        label, share = f"at least {minimum:g}% delegated", counts.delegated_pct
        if share is None:
            return Result(label, False, "an unknown share; `etdb delegation` says why")
        found = f"{share:.2f}% ({counts.delegated} of {total(counts)} nodes)"
        return Result(label, share >= minimum, found)
